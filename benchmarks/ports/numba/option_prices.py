# The formula is applied to scalars in one loop, which threads share.
@njit(error_model="numpy")
def normal_cdf(d):
    k = 1 / (1 + 0.2316419 * np.abs(d))
    poly = k * (0.31938153 + k * (-0.356563782 + k * (1.781477937 + k * (-1.821255978 + k * 1.330274429))))
    tail = 0.3989422804014327 * np.exp(-0.5 * d * d) * poly
    return 1 - tail if d > 0 else tail

price_one = njit(call_price, error_model="numpy")

@njit(parallel=True)
def price_all(spot, strike, years, out):
    for i in prange(len(out)):
        out[i] = price_one(spot[i], strike[i], years[i])
    return out

def call_price(spot, strike, years):
    return price_all(spot, strike, years, np.empty_like(spot))
