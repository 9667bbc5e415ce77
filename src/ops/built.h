#ifndef LINNET_OPS_BUILT_H
#define LINNET_OPS_BUILT_H

#define IF_BUILT(name, address) (address)

#endif
