/* GroupMoments. Each channel's mean and spread are taken over blocks of pixels, which are still in
 * the cache for the second pass, and then merged. */

#include "cpu/microkernels/reduce/reduce.h"
#include "cpu/registry.h"
#include "ops/params.h"

#include <math.h>
#include <string.h>

enum { TILE_FLOATS = 1 << 13, FEWEST_PIXELS = 64 };

typedef struct {
    size_t channels, pixels;
    size_t tile_channels, tile_pixels, across, blocks, tiles, tasks;
} moments_plan;

/* The scratch holds one for each image, block and channel. */
typedef struct {
    float mean, squares;
} block_moments;

static linnet_status *plan_moments(const op_call *c, step_needs *needs) {
    moments_plan *p = c->plan;
    size_t images = (size_t)c->in[0]->dims[0], count = tensor_count(c->in[0]);
    p->channels = tensor_count(c->in[1]);
    p->pixels = count / (images * p->channels);
    if (c->node->channels_last) {
        p->tile_channels = min_size(p->channels, MOST_LANES);
        p->tile_pixels = max_size(TILE_FLOATS / p->tile_channels, FEWEST_PIXELS);
    } else {
        p->tile_pixels = min_size(max_size(p->pixels, 1), TILE_FLOATS);
        p->tile_channels = min_size(TILE_FLOATS / p->tile_pixels, MOST_LANES);
    }
    p->across = divide_up(p->channels, p->tile_channels);
    p->blocks = divide_up(p->pixels, p->tile_pixels);
    p->tiles = images * p->blocks * p->across;
    p->tasks = task_count(c->team, p->tiles, count, ELEMENTS_PER_TASK);
    needs->scratch = size_product(images * p->blocks * p->channels, sizeof(block_moments));
    return NULL;
}

static size_t pixels_in(const moments_plan *p, size_t block) {
    return min_size(p->tile_pixels, p->pixels - block * p->tile_pixels);
}

static void measure_tiles(const op_call *c, range tiles, size_t thread) {
    instruction_set isa = isa_of(c);
    const moments_plan *p = c->plan;
    bool last = c->node->channels_last;
    lane_block b = {
        .step = last ? p->channels : 1, .lane_step = last ? 1 : p->pixels, .columns = last};
    for (size_t tile = tiles.begin; tile < tiles.end; tile++) {
        size_t row = tile / p->across, block = row % p->blocks,
               first = tile % p->across * p->tile_channels;
        b.x = floats_of(c->in[0]) + row / p->blocks * p->channels * p->pixels +
              block * p->tile_pixels * b.step + first * b.lane_step;
        b.length = pixels_in(p, block);
        b.lanes = min_size(p->tile_channels, p->channels - first);
        double sums[MOST_LANES];
        float means[MOST_LANES] = {0};
        sum_fold_for(isa)->fold(&b, means, memset(sums, 0, b.lanes * sizeof *sums));
        for (size_t i = 0; i < b.lanes; i++)
            means[i] = (float)(sums[i] / (double)b.length);
        squares_fold_for(isa)->fold(&b, means, memset(sums, 0, b.lanes * sizeof *sums));
        block_moments *out = (block_moments *)c->scratch + row * p->channels + first;
        for (size_t i = 0; i < b.lanes; i++)
            out[i] = (block_moments){means[i], (float)sums[i]};
    }
    (void)thread;
}

/* `first` is the group's first channel, counted over all images. */
static void merge_group(const op_call *c, size_t first, size_t size) {
    const moments_plan *p = c->plan;
    size_t channel = first % p->channels;
    const block_moments *m =
        (const block_moments *)c->scratch + (first - channel) * p->blocks + channel;
    double origin = m->mean, sum = 0, squares = 0, count = (double)(p->pixels * size);
    for (size_t block = 0; block < p->blocks; block++, m += p->channels) {
        double pixels = (double)pixels_in(p, block);
        for (size_t i = 0; i < size; i++) {
            double distance = m[i].mean - origin;
            sum += pixels * distance;
            squares += m[i].squares + pixels * distance * distance;
        }
    }
    double variance = (squares - sum * sum / count) / count,
           factor = 1 / sqrt(variance + ((const norm_params *)c->params)->epsilon);
    for (size_t i = 0; i < size; i++) {
        ((float *)c->out[0]->data)[first + i] = (float)(origin + sum / count);
        ((float *)c->out[1]->data)[first + i] = (float)(factor * floats_of(c->in[1])[channel + i]);
    }
}

static linnet_status *run_moments(const op_call *c) {
    const moments_plan *p = c->plan;
    size_t size = p->channels / (size_t)((const norm_params *)c->params)->num_groups;
    if (!p->pixels)
        return NULL;
    run_in_parts(c, p->tiles, p->tasks, measure_tiles);
    for (size_t first = 0; first < tensor_count(c->out[0]); first += size)
        merge_group(c, first, size);
    return NULL;
}

const kernel_candidate group_moments_candidate = {
    "group_moments", "", NULL,
    .kernel = &(const kernel){"moments", sizeof(moments_plan), plan_moments, run_moments}};
