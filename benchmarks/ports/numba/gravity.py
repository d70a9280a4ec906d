# Each body's velocity is summed in scalars, and threads share the bodies.
@njit(parallel=True, error_model="numpy")
def kick(pos, vel, mass, dt):
    for i in prange(len(mass)):
        vx, vy, vz = vel[i, 0], vel[i, 1], vel[i, 2]
        for j in range(len(mass)):
            if i == j:
                continue
            dx, dy, dz = pos[j, 0] - pos[i, 0], pos[j, 1] - pos[i, 1], pos[j, 2] - pos[i, 2]
            r2 = dx**2 + dy**2 + dz**2 + 0.01
            pull = dt * mass[j] / (r2 * np.sqrt(r2))
            vx, vy, vz = vx + pull * dx, vy + pull * dy, vz + pull * dz
        vel[i, 0], vel[i, 1], vel[i, 2] = vx, vy, vz

simulate = njit(simulate)
