/* The table of ONNX Runtime's options, ort_keys.def, for the two front ends that take them: its C
 * API, and Python. */
#ifndef LINNET_BASE_ORT_KEYS_H
#define LINNET_BASE_ORT_KEYS_H

#include <linnet/linnet.h>
#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum {
    ORT_KEYS_OF_SESSION,
    ORT_KEYS_OF_RUN,
    ORT_KEYS_OF_ENVIRONMENT,
    ORT_KEYS_OF_VARIABLE,
    ORT_KEYS_OF_CUDA,
    ORT_KEYS_OF_FUNCTION
} ort_key_scope;

bool ort_key_is_known(ort_key_scope scope, const char *key);
/* Calls `visit` with each key as the table has it, such as "device_id=0", which is not terminated.
 */
void ort_each_key(ort_key_scope scope, void (*visit)(void *context, const char *key, int length),
                  void *context);

/* The session that entries are meant for. */
typedef struct {
    const linnet_info *model; /* null for a run's entries */
    bool has_device, saves;
} ort_review;

/* What to tell of an entry without effect; else "". It is a warning if the key looks like ONNX
 * Runtime's and is none of them, as when it is misspelt. Others may be for operators or plugins. */
typedef struct {
    bool is_warning;
    char text[400];
} ort_note;

/* LINNET_UNSUPPORTED, with the key's name, if the entry asks for what Linnet cannot give. */
linnet_status *ort_review_entry(const ort_review *review, ort_key_scope scope,
                                linnet_property entry, ort_note *note);

#ifdef __cplusplus
}
#endif

#endif
