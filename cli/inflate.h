/* Zip's compression (RFC 1951) and checksum. Windows has no zlib, and the command needs only the
 * system's libraries. */
#ifndef LINNET_CLI_INFLATE_H
#define LINNET_CLI_INFLATE_H

#include "cli.h"

/* False unless `packed` is a whole stream that fills `out` exactly. */
bool inflate_all(bytes packed, bytes out);
uint32_t checksum_of(bytes data);

#endif
