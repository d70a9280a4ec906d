# The formulas become strings.
def normal_cdf(d):
    k = evaluate("1 / (1 + 0.2316419 * abs(d))")
    poly = "k * (0.31938153 + k * (-0.356563782 + k * (1.781477937 + k * (-1.821255978 + k * 1.330274429))))"
    tail = evaluate(f"0.3989422804014327 * exp(-0.5 * d * d) * ({poly})", out=k)
    return evaluate("where(d > 0, 1 - tail, tail)", out=tail)

def call_price(spot, strike, years, rate=0.02, vol=0.3):
    d = evaluate("(log(spot / strike) + (rate + 0.5 * vol**2) * years) / (vol * sqrt(years))")
    first = normal_cdf(d)
    second = normal_cdf(evaluate("d - vol * sqrt(years)", out=d))
    return evaluate("spot * first - strike * exp(-rate * years) * second", out=d)
