/* The functions behind OrtApi's slots. Each is named ort_ and the name of its slot. */
#ifndef LINNET_ORT_ABI_API_H
#define LINNET_ORT_ABI_API_H

#include "ort_abi/status.h"

enum { ORT_API_VERSION = 32 };

#define SLOT(name, type, parameters) type ort_##name parameters;
#include "ort_abi/slots.def"
#undef SLOT

const OrtApiBase *api_base(void);
const OrtApi *api_table(void);

/* What fills the room after a table's last known slot. */
typedef OrtStatus *spare_slot(void);
OrtStatus *unknown_slot(void);
#define TIMES_8(...)                                                                               \
    __VA_ARGS__, __VA_ARGS__, __VA_ARGS__, __VA_ARGS__, __VA_ARGS__, __VA_ARGS__, __VA_ARGS__,     \
        __VA_ARGS__
enum { SPARE_SLOT_COUNT = 64 };
#define SPARE_SLOTS                                                                                \
    { TIMES_8(TIMES_8(unknown_slot)) }

#endif
