/* What Linnet lends to every provider. */
#ifndef LINNET_SESSION_HOST_H
#define LINNET_SESSION_HOST_H

#include <linnet/provider.h>

/* Its functions may be called from any thread. */
extern const linnet_host provider_host;

#endif
