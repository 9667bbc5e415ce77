/* Parts as files of OpenVINO IR, and the device that writes them with no driver. */
#ifndef LINNET_NPU_OFFLINE_H
#define LINNET_NPU_OFFLINE_H

#include <linnet/provider.h>

/* That of Intel's current compiler. */
enum { OFFLINE_OPSET = 11 };

/* Writes part-NUMBER.xml and part-NUMBER.bin, and makes the folder if need be. */
linnet_status *save_part(const linnet_graph *g, uint32_t newest_opset, const char *folder,
                         size_t number);
/* It fails when it is run. */
linnet_executable *offline_executable(void);

#endif
