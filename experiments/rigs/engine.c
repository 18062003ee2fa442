/* A small rigid-body simulator that shares nothing with diffclear: absolute coordinates, quaternions,
   Lagrange multipliers with Baumgarte's terms, and fixed-step RK4. engine.py builds its tables. */
#include <math.h>
#include <string.h>
enum { BODIES = 8, ROWS = 20, PARTS = 64, W = 20, S = 16 };   /* a state is r(3) q(4) v(3) w(3) and the integral of w(3) */
enum { ROW, PIN, SPRING, AXIAL, LOAD, DRIVE, SHAKE, BACKLASH, WORK, COG };
typedef struct { double x, y, z; } V;
static inline V at(const double *p) { return (V){p[0], p[1], p[2]}; }
static inline V add(V a, V b) { return (V){a.x + b.x, a.y + b.y, a.z + b.z}; }
static inline V sub(V a, V b) { return (V){a.x - b.x, a.y - b.y, a.z - b.z}; }
static inline V mul(double s, V a) { return (V){s * a.x, s * a.y, s * a.z}; }
static inline double dot(V a, V b) { return a.x * b.x + a.y * b.y + a.z * b.z; }
static inline V cross(V a, V b) { return (V){a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x}; }
static inline void put(double *p, V a) { p[0] = a.x, p[1] = a.y, p[2] = a.z; }
static inline V turn(const double *y, V p, double sign) { V u = mul(sign, at(y + 4)), t = mul(2, cross(u, p)); return add(add(p, mul(y[3], t)), cross(u, t)); }
static inline V speed(const double *y, V arm) { return add(at(y + 7), cross(at(y + 10), arm)); }
static inline double place(const double *y, int dof) { return dof < 3 ? y[dof] : y[10 + dof]; }
static inline void push(double *f, V arm, V force) { put(f, add(at(f), force)); put(f + 3, add(at(f + 3), cross(arm, force))); }

static int nb, np_;
static const double *body, *part;       /* a body is its mass, three moments and six flags for its free directions */
static double latched[PARTS], gravity[3];

static void respond(const double *b, const double *y, const double *f, double *a) {
    V t = turn(y, (V){f[3] * b[7], f[4] * b[8], f[5] * b[9]}, -1);
    put(a, mul(1 / b[0], at(f))); put(a + 3, turn(y, (V){t.x / b[1], t.y / b[2], t.z / b[3]}, 1));
    for (int k = 0; k < 6; k++) a[k] *= b[4 + k];
}

/* p: bore's point, journal's point, then clearance, radius, stiffness, law, damping, friction, slip speed, ovality, its angle, grease */
static void pin(const double *p, const double *A, const double *B, double *fa, double *fb, double *latch, int commit) {
    double c = p[6], R = p[7], K = p[8], damping = p[10], mu = p[11], oval = p[13], grease = p[15];
    V ra = turn(A, at(p), 1), rb = turn(B, at(p + 3), 1), e = sub(add(at(B), rb), add(at(A), ra));
    double d = sqrt(dot(e, e)) + 1e-30, depth = d - c;
    V n = mul(1 / d, e), force = {0, 0, 0}, rate = sub(speed(B, rb), speed(A, ra));
    if (oval) {
        double phi = 2 * (atan2(e.y, e.x) - A[15] - p[14]), slope = 2 * c * oval * sin(phi) / fmax(d, c / 2), size = hypot(1, slope);
        depth = (d - c * (1 + oval * cos(phi))) / size;
        n = mul(1 / size, add(n, mul(slope, (V){-n.y, n.x, 0})));
    }
    if (grease) {
        double closing = dot(rate, n), ratio = fmin(d / c, 1);
        force = mul(-grease, rate);
        if (closing > 0) force = sub(force, mul(grease * closing * (pow(1.1 / (1.1 - ratio * ratio), 1.5) - 1), n));
    }
    V touch = add(add(at(B), rb), mul(R - c - depth / 2, n)), ta = sub(touch, at(A)), tb = sub(touch, at(B));
    V v = sub(speed(B, tb), speed(A, ta));
    double vn = dot(v, n);
    if (depth > 0) {
        double root = sqrt(depth), N = K * depth * root;
        /* The laws are Hunt and Crossley's on the latched speed, Tsuji's, and the first with no latch. */
        N = fmax(0, p[9] == 1 ? N + damping * sqrt(K * root) * vn : N * (1 + damping * vn / (p[9] ? 1 : *latch)));
        V slip = sub(v, mul(vn, n));
        double s = sqrt(dot(slip, slip)) + 1e-30;
        force = sub(force, add(mul(N, n), mul(mu * N * tanh(s / p[12]) / s, slip)));
    } else if (commit) *latch = fmax(vn, 1e-3);
    push(fb, tb, force); push(fa, ta, mul(-1, force));
}

static void rates(double t, const double *y, double *dy, int commit) {
    double f[BODIES][6] = {{0}}, a[BODIES][6] = {{0}}, g[3], J[ROWS][2][6], M[ROWS][2][6], G[ROWS][ROWS], rhs[ROWS];
    int of[ROWS][2], n = 0;
    memcpy(g, gravity, sizeof g);
    for (int i = 0; i < np_; i++) {
        const double *e = part + W * i, *p = e + 3; int ia = e[1], ib = e[2], k = p[0];
        const double *A = y + S * ia, *B = y + S * ib;
        switch ((int)e[0]) {
        case PIN: pin(p, A, B, f[ia], f[ib], latched + i, commit); break;
        case SHAKE: g[k] -= p[1] * sin(p[2] * t + p[3]); break;
        case LOAD: f[ib][k] += p[1] * sin(p[2] * t + p[3]); break;
        case COG: f[ib][k] += p[1] * sin(p[2] * place(B, k) + p[3]); break;
        case DRIVE: a[ib][k] -= p[1] * p[2] * p[2] * sin(p[2] * t + p[3]); break;
        case WORK: f[ib][k] += fmin(fmax(p[1] - place(B, k), 0) * p[2], p[3]) * fmax(tanh(-B[7 + k] / 5e-3), 0); break;
        case AXIAL: { double v = B[7 + k] - A[7 + k], F = p[1] * v + p[2] * tanh(v / p[3]); f[ib][k] -= F, f[ia][k] += F; break; }
        case BACKLASH: {
            double x = B[15] - A[15] / p[0], v = B[12] - A[12] / p[0], depth = fabs(x) - p[1] / 2, side = copysign(1, x);
            if (depth <= 0) break;
            double F = p[2] * depth; F = side * fmax(0, F + (p[4] ? F * p[4] * side * v : fmin(F, p[3] * side * v)));
            f[ib][5] -= F, f[ia][5] += F / p[0]; break; }
        case SPRING: case ROW: {
            V ra = turn(A, at(p), 1), rb = turn(B, at(p + 3), 1), d = sub(add(at(B), rb), add(at(A), ra)), v = sub(speed(B, rb), speed(A, ra));
            if (e[0] == SPRING) {
                double L = sqrt(dot(d, d)); V F = mul((p[6] * (L - p[7]) + p[8] * dot(v, d) / L) / L, d);
                push(f[ia], ra, F); push(f[ib], rb, mul(-1, F)); break;
            }
            V u = at(p + 6), wa = at(A + 10), wb = at(B + 10);
            put(J[n][0], mul(-1, u)); put(J[n][0] + 3, cross(u, ra)); put(J[n][1], u); put(J[n][1] + 3, cross(rb, u));
            rhs[n] = -dot(u, add(sub(cross(wb, cross(wb, rb)), cross(wa, cross(wa, ra))), add(mul(2e3, v), mul(1e6, d))));
            of[n][0] = ia, of[n][1] = ib, n++; }
        }
    }
    for (int i = 0; i < nb; i++) {
        const double *b = body + 10 * i, *Y = y + S * i; double free[6];
        V w = at(Y + 10), l = turn(Y, w, -1);
        put(f[i], add(at(f[i]), mul(b[0], at(g))));
        put(f[i] + 3, sub(at(f[i] + 3), cross(w, turn(Y, (V){b[1] * l.x, b[2] * l.y, b[3] * l.z}, 1))));
        respond(b, Y, f[i], free);
        for (int k = 0; k < 6; k++) a[i][k] += free[k];
    }
    for (int i = 0; i < n; i++) for (int s = 0; s < 2; s++) {
        respond(body + 10 * of[i][s], y + S * of[i][s], J[i][s], M[i][s]);
        for (int k = 0; k < 6; k++) rhs[i] -= J[i][s][k] * a[of[i][s]][k];
    }
    for (int i = 0; i < n; i++) for (int j = 0; j <= i; j++) {
        double sum = 0;
        for (int s = 0; s < 2; s++) for (int r = 0; r < 2; r++) if (of[i][s] == of[j][r]) for (int k = 0; k < 6; k++) sum += J[i][s][k] * M[j][r][k];
        G[i][j] = G[j][i] = sum;
    }
    for (int i = 0; i < n; i++) for (int j = i + 1; j < n; j++) {
        double m = G[j][i] / G[i][i];
        for (int k = i; k < n; k++) G[j][k] -= m * G[i][k];
        rhs[j] -= m * rhs[i];
    }
    for (int i = n - 1; i >= 0; i--) {
        for (int j = i + 1; j < n; j++) rhs[i] -= G[i][j] * rhs[j];
        rhs[i] /= G[i][i];
        for (int s = 0; s < 2; s++) for (int k = 0; k < 6; k++) a[of[i][s]][k] += rhs[i] * M[i][s][k];
    }
    for (int i = 0; i < nb; i++) {
        const double *Y = y + S * i; double *D = dy + S * i; V w = at(Y + 10), u = at(Y + 4);
        put(D, at(Y + 7)); D[3] = -dot(w, u) / 2; put(D + 4, mul(.5, add(mul(Y[3], w), cross(w, u))));
        memcpy(D + 7, a[i], sizeof a[i]); put(D + 13, w);
    }
}

/* out holds the first state, and receives one more after each `every` steps of length h. */
void run(int bodies, const double *b, int parts, const double *p, const double *g, double h, int every, int samples, double *out) {
    int n = S * bodies; double y[S * BODIES], z[S * BODIES], k[4][S * BODIES];
    nb = bodies, body = b, np_ = parts, part = p; memcpy(gravity, g, sizeof gravity); memcpy(y, out, n * sizeof *y);
    for (int i = 0; i < parts; i++) latched[i] = 1e-3;
    for (long step = 0; step < (long)every * (samples - 1); step++) {
        rates(step * h, y, k[0], 1);
        for (int s = 1; s < 4; s++) {
            double dt = s < 3 ? h / 2 : h;
            for (int i = 0; i < n; i++) z[i] = y[i] + dt * k[s - 1][i];
            rates(step * h + dt, z, k[s], 0);
        }
        for (int i = 0; i < n; i++) y[i] += h / 6 * (k[0][i] + 2 * k[1][i] + 2 * k[2][i] + k[3][i]);
        if ((step + 1) % every == 0) memcpy(out + (step + 1) / every * n, y, n * sizeof *y);
    }
}
