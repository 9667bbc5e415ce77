#include "device/small_floats.h"

#include <math.h>

/* Of the bit patterns above `largest`, one is infinity if the type has it, and the rest are NaN. */
typedef struct {
    int fraction_bits, bias;
    unsigned sign, largest, infinity, nan;
} layout;

static layout layout_of(linnet_type type) {
    switch (type) {
    case LINNET_FLOAT8E4M3FN:
        return (layout){3, 7, 0x80, 0x7e, 0, 0x7f};
    case LINNET_FLOAT8E4M3FNUZ:
        return (layout){3, 8, 0x80, 0x7f, 0, 0x80};
    case LINNET_FLOAT8E5M2:
        return (layout){2, 15, 0x80, 0x7b, 0x7c, 0x7e};
    case LINNET_FLOAT8E5M2FNUZ:
        return (layout){2, 16, 0x80, 0x7f, 0, 0x80};
    case LINNET_FLOAT6E2M3:
        return (layout){3, 1, 0x20, 0x1f};
    case LINNET_FLOAT6E3M2:
        return (layout){2, 3, 0x20, 0x1f};
    default:
        return (layout){1, 1, 0x8, 0x7};
    }
}

enum { POWER_BIAS = 127, POWER_NAN = 255 };

double small_float_to_real(linnet_type type, unsigned code) {
    if (type == LINNET_FLOAT8E8M0)
        return code == POWER_NAN ? NAN : ldexp(1, (int)code - POWER_BIAS);
    layout l = layout_of(type);
    unsigned rest = code & ~l.sign, one = 1u << l.fraction_bits, fraction = rest & (one - 1);
    int exponent = (int)(rest >> l.fraction_bits);
    double size = ldexp(exponent ? one + fraction : fraction,
                        (exponent ? exponent : 1) - l.bias - l.fraction_bits);
    if (rest > l.largest || (code && code == l.nan))
        size = l.infinity && rest == l.infinity ? INFINITY : NAN;
    return code & l.sign ? -size : size;
}

static unsigned real_to_power(double x, bool saturate, power_rounding rounding) {
    x = fabs(x);
    if (isnan(x))
        return POWER_NAN;
    if (x < 0x1p-127 || x > 0x1p127)
        return saturate ? (x > 1) * (POWER_NAN - 1u) : POWER_NAN;
    int exponent;
    double fraction = frexp(x, &exponent);
    bool up = rounding == ROUND_UP ? fraction > 0.5 : rounding == ROUND_NEAREST && fraction >= 0.75;
    return (unsigned)(exponent - 1 + POWER_BIAS + up);
}

unsigned real_to_small_float(linnet_type type, double x, bool saturate, power_rounding rounding) {
    if (type == LINNET_FLOAT8E8M0)
        return real_to_power(x, saturate, rounding);
    layout l = layout_of(type);
    unsigned sign = signbit(x) ? l.sign : 0;
    if (isnan(x))
        return l.nan ? sign | l.nan : sign ^ l.sign;
    double size = fmin(fabs(x), 0x1p20);
    int lowest = 1 - l.bias, exponent = size > 0 ? (int)max_int(ilogb(size), lowest) : lowest;
    /* A fraction that rounds up to 2 carries into the exponent. */
    unsigned code = ((unsigned)(exponent - lowest) << l.fraction_bits) +
                    (unsigned)nearbyint(ldexp(size, l.fraction_bits - exponent));
    if (code > l.largest && l.nan && !saturate)
        return sign | (l.infinity ? l.infinity : l.nan);
    if (!code && l.nan == l.sign)
        return 0;
    return sign | (code > l.largest ? l.largest : code);
}
