/* What CDist shares with its tuned kernel. */
#ifndef LINNET_OPS_ML_DISTANCES_H
#define LINNET_OPS_ML_DISTANCES_H

enum { METRIC_SQUARED, METRIC_EUCLIDEAN };

typedef struct {
    int metric;
} distance_params;

#endif
