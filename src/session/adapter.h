/* What reading and writing `.onnx_adapter` files share. A file is a FlatBuffer of these tables. */
#ifndef LINNET_SESSION_ADAPTER_H
#define LINNET_SESSION_ADAPTER_H

#include "device/tensor.h"
#include "ops/built.h"

#include <linnet/adapter.h>

enum { ADAPTER_FORMAT, ADAPTER_VERSION, ADAPTER_MODEL_VERSION, ADAPTER_PARAMETERS };
enum { PARAMETER_NAME, PARAMETER_DIMS, PARAMETER_TYPE, PARAMETER_DATA };

/* The file's second four bytes. */
#define ADAPTER_IDENTIFIER "TORT"

#define NEED_ADAPTERS()                                                                            \
    do {                                                                                           \
        if (!IS_BUILT(feature_adapters))                                                           \
            return UNSUPPORTED("this library was built without adapters (LINNET_OPERATORS)");      \
    } while (0)

static inline bool is_parameter_type(int64_t type) {
    return type > 0 && type <= LINNET_FLOAT8E5M2FNUZ && type != LINNET_STRING &&
           type != LINNET_BOOL && linnet_type_size((linnet_type)type);
}

#endif
