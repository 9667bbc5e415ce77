#include "ops/ml/lists.h"

#include <string.h>

linnet_status *pick_list(const any_list *list, const char *what, bool required, tensor *vector) {
    const tensor none = vector_of(LINNET_FLOAT32, NULL, 0),
                 forms[] = {vector_of(LINNET_INT64, list->ints.at, list->ints.count),
                            vector_of(LINNET_FLOAT32, list->floats.at, list->floats.count),
                            vector_of(LINNET_STRING, list->strings.at, list->strings.count),
                            list->other ? *list->other : none};
    *vector = none;
    for (size_t i = 0; i < COUNT_OF(forms); i++) {
        if (forms[i].dims[0] && vector->dims[0])
            return BAD_MODEL("the %s are given by more than one attribute", what);
        if (forms[i].dims[0])
            *vector = forms[i];
    }
    return required && !vector->dims[0] ? BAD_MODEL("no attribute gives the %s", what) : NULL;
}

void copy_element(const tensor *to, size_t place, const tensor *from, size_t index) {
    size_t size = linnet_type_size(to->type);
    memcpy((char *)to->data + place * size, (const char *)from->data + index * size, size);
}
