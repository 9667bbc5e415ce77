#include "ops/resample/resize_position.h"

#include <math.h>

double intended_fraction(const tensor *t, size_t index) {
    enum { MOST_TERMS = 40 };
    double x = real_at(t, index), rest = x, top[2] = {0, 1}, bottom[2] = {1, 0};
    for (int term = 0; t->type == LINNET_FLOAT32 && isfinite(rest) && term < MOST_TERMS; term++) {
        double whole = floor(rest);
        top[term % 2] += whole * top[!(term % 2)];
        bottom[term % 2] += whole * bottom[!(term % 2)];
        if ((float)(top[term % 2] / bottom[term % 2]) == x)
            return top[term % 2] / bottom[term % 2];
        rest = 1 / (rest - whole);
    }
    return x;
}

double source_position(int mode, double at, double scale, double in, double out) {
    switch (mode) {
    case ASYMMETRIC:
        return at / scale;
    case ALIGN_CORNERS:
        return out == 1 ? 0 : at * (in - 1) / (out - 1);
    case TF_HALF_PIXEL:
        return (at + 0.5) / scale;
    case PYTORCH_HALF_PIXEL:
        return out == 1 ? 0 : (at + 0.5) / scale - 0.5;
    case HALF_PIXEL_SYMMETRIC:
        return in / 2 * (1 - out / (scale * in)) + (at + 0.5) / scale - 0.5;
    default:
        return (at + 0.5) / scale - 0.5;
    }
}

double settle_position(double at, double in) {
    double nearest = round(2 * at) / 2;
    return fabs(at - nearest) < 0x1p-48 * in ? nearest : at;
}

double nearest_position(int rounding, double at) {
    if (rounding == FLOOR || rounding == CEIL)
        return rounding == FLOOR ? floor(at) : ceil(at);
    return rounding == PREFER_FLOOR ? ceil(at - 0.5) : floor(at + 0.5);
}
