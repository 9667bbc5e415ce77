#include "offline.h"

#include "base/file.h"
#include "ir/translate.h"
#include "platform/folders.h"

#include <stdlib.h>

static linnet_status *save_files(ir_model *m, const char *folder, size_t number) {
    const char *stem = ir_format(m, "%s/part-%zu", folder, number);
    const char *xml = ir_format(m, "%s.xml", stem), *bin = ir_format(m, "%s.bin", stem);
    NEED(!m->out_of_memory);
    /* If this fails, saving says why. */
    os_make_folder(folder, false);
    TRY(file_save(xml, m->xml.text, m->xml.size));
    char *weights = calloc(1, m->weights_size + 1);
    NEED(weights);
    ir_copy_weights(m, weights);
    linnet_status *status = file_save(bin, weights, m->weights_size);
    free(weights);
    return status;
}

linnet_status *save_part(const linnet_graph *g, uint32_t newest_opset, const char *folder,
                         size_t number) {
    ir_model m = {newest_opset};
    linnet_status *status = translate_graph(g, NULL, &m);
    if (!status)
        status = save_files(&m, folder, number);
    ir_free(&m);
    return status;
}

static void destroy(linnet_executable *self) {
    (void)self;
}

static linnet_status *execute(linnet_executable *self, const linnet_execution *execution) {
    (void)self, (void)execution;
    return UNSUPPORTED("it only writes IR, and cannot run a model");
}

linnet_executable *offline_executable(void) {
    static linnet_executable shared = {sizeof shared, destroy, execute};
    return &shared;
}
