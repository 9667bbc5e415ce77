/* The old names of what has moved to src/platform and base/file.h, until the last user is converted. */
#ifndef LINNET_BASE_OS_H
#define LINNET_BASE_OS_H

#include "base/file.h"
#include "platform/clock.h"
#include "platform/memory.h"
#include "platform/process.h"
#include "platform/processor.h"
#include "platform/threads.h"

#include <pthread.h>

#define os_file input_file
#define os_piece file_piece
#define os_open_file file_open
#define os_close_file file_close
#define os_map_open_file file_map

#endif
