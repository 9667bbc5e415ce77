/* Packs the weights of integer products. */
#include "cpu/quantize/gemm.h"

#include <stdlib.h>
#include <string.h>

size_t panel_room(const integer_gemm_config *gemm, const integer_source *s) {
    return size_product(round_up(source_depth(s), 4), gemm->nr * sizeof(int16_t));
}

static inline void read_rows(int16_t *restrict out, const uint8_t *restrict in, size_t stride,
                             size_t rows, const int16_t *restrict zero_points, uint8_t flip,
                             size_t width) {
    for (size_t k = 0; k < rows; k++, out += width, in += stride)
        for (size_t i = 0; i < width; i++)
            out[i] = (int16_t)((in[i] ^ flip) - zero_points[i]);
}

/* A band of the depth at a time, so that the rows being written stay in the first cache. */
static void read_columns(const integer_source *s, const uint8_t *const *columns,
                         int16_t *const *outs, size_t count, const int16_t *zero_points,
                         uint8_t flip, size_t width) {
    size_t depth = s->depth, stride = s->row_stride, band = max_size(256 / s->taps, 1);
    for (size_t first = 0; first < depth; first += band)
        for (size_t i = 0; i < count; i++)
            for (size_t tap = 0; tap < s->taps; tap++) {
                int16_t *restrict out = outs[i] + (tap * s->merged * depth + first) * width,
                                  zero_point = zero_points[i];
                const uint8_t *restrict in = columns[i] + first * stride + tap;
                for (size_t left = min_size(band, depth - first); left;
                     left--, out += width, in += stride)
                    *out = (int16_t)((*in ^ flip) - zero_point);
            }
}

void read_panel(const integer_gemm_config *gemm, const integer_source *s, size_t matrix,
                size_t column, int16_t *out) {
    size_t width = gemm->nr, count = min_size(width, source_columns(s) - column),
           depth = source_depth(s), filled = count == width && s->merged == 1 ? depth : 0;
    uint8_t flip = s->weights->type == LINNET_INT8 ? 0x80 : 0;
    bool by_rows = filled && s->taps == 1 && s->column_stride == 1,
         one_zero_point = !s->zero_points || tensor_count(s->zero_points) == 1;
    int16_t zero_points[WIDEST_PANEL] = {0}, *outs[WIDEST_PANEL];
    const uint8_t *quantized = s->weights->data, *columns[WIDEST_PANEL];
    memset(out + filled * width, 0, (round_up(depth, 4) - filled) * width * sizeof *out);
    for (size_t i = 0; depth && i < count; i++) {
        size_t within = (column + i) / s->columns, own = (column + i) % s->columns,
               group = matrix * s->merged + within;
        const uint8_t *zero_point = s->zero_points ? s->zero_points->data : &(const uint8_t){0};
        zero_points[i] =
            (int16_t)(zero_point[one_zero_point ? 0 : group * s->zero_point_stride + own] ^ flip);
        columns[i] = quantized + group * s->group_stride + own * s->column_stride;
        outs[i] = out + within * s->depth * width + i;
    }
    if (!by_rows && depth)
        read_columns(s, columns, outs, count, zero_points, flip, width);
    /* A constant width lets each row be a few instructions. */
    if (by_rows && width == 16)
        read_rows(out, quantized + matrix * s->group_stride + column, s->row_stride, depth,
                  zero_points, flip, 16);
    else if (by_rows)
        read_rows(out, quantized + matrix * s->group_stride + column, s->row_stride, depth,
                  zero_points, flip, width);
}

/* What each thread packs with. */
typedef struct {
    int16_t *weights;
    correction *corrections;
    region kept; /* the corrections of its panels, until their number is known */
    bool failed;
} packer;

typedef struct {
    const integer_source *source;
    const integer_weights *weights;
    integer_panel *panels;
    int32_t *totals;
    run_limit *limits;
    size_t count, per_matrix, steps;
    packer *packers;
} pack_job;

static void read_nth_panel(const pack_job *job, size_t panel, int16_t *weights) {
    const integer_gemm_config *gemm = job->weights->gemm;
    read_panel(gemm, job->source, panel / job->per_matrix, panel % job->per_matrix * gemm->nr,
               weights);
}

/* Words take twice the memory, so they must be clearly quicker. */
static bool prefers_words(const pack_job *job) {
    size_t samples = min_size(job->count, 3);
    float time = 0;
    for (size_t i = 0; i < samples; i++) {
        read_nth_panel(job, share_of(job->count, samples, i).begin, job->packers[0].weights);
        time += job->weights->gemm->guess_time(job->weights->gemm->method, job->packers[0].weights,
                                               job->steps);
    }
    return time > 1.05f * (float)samples;
}

static void pack_task(void *context, size_t index, size_t thread) {
    const pack_job *job = context;
    const integer_gemm_config *gemm = job->weights->gemm;
    packer *own = &job->packers[thread];
    integer_panel *panel = &job->panels[index];
    read_nth_panel(job, index, own->weights);
    panel->corrections = own->corrections;
    gemm->pack_panel(job->weights->gemm->method, own->weights, job->steps, panel,
                     job->totals + index * gemm->nr);
    panel->corrections =
        region_copy(&own->kept, own->corrections, panel->correction_count, sizeof(correction));
    own->failed |= !panel->corrections;
}

/* Stored before the panels, since a cache must also say what packing chose. */
typedef struct {
    uint32_t method, correction_counts[];
} pack_notes;

static linnet_status *place_panels(compiler *cc, pack_job *job, integer_weights *w) {
    size_t width = w->gemm->nr;
    job->steps = divide_up(source_depth(job->source), w->gemm->kr);
    float *memory;
    TRY(store_weights(cc, size_product(job->count * width, job->steps + 1), &memory));
    w->store = latest_store(cc);
    w->totals = job->totals = (int32_t *)memory + job->count * width * job->steps;
    for (size_t i = 0; i < job->count; i++)
        job->panels[i].steps = (uint32_t *)memory + i * width * job->steps;
    return NULL;
}

static linnet_status *place_corrections(compiler *cc, const pack_job *job, integer_weights *w) {
    size_t total = 0;
    for (size_t i = 0; i < job->count; i++)
        total += job->panels[i].correction_count;
    float *memory;
    TRY(store_weights(cc, total * sizeof(correction) / sizeof(float), &memory));
    correction *next = (correction *)memory;
    for (integer_panel *p = job->panels; p < job->panels + job->count;
         next += p++->correction_count) {
        if (p->corrections) // not recalled from the cache
            memcpy(next, p->corrections, p->correction_count * sizeof(correction));
        p->corrections = next;
    }
    w->has_corrections = total;
    return NULL;
}

static linnet_status *recall_panels(compiler *cc, pack_job *job, const pack_notes *notes,
                                    integer_weights *w) {
    if (notes->method >= INTEGER_METHODS)
        return status_new(LINNET_INVALID_FILE, "the cached weights are damaged");
    w->gemm = integer_gemm_config_for(cc->target.isa, (integer_method)notes->method);
    for (size_t i = 0; i < job->count; i++)
        job->panels[i].correction_count = notes->correction_counts[i];
    TRY(place_panels(cc, job, w));
    return place_corrections(cc, job, w);
}

static linnet_status *pack_panels(compiler *cc, pack_job *job, team *threads, integer_weights *w) {
    float *memory;
    TRY(store_weights(cc, 1 + job->count, &memory));
    pack_notes *notes = (pack_notes *)memory;
    if (!must_pack(cc))
        return recall_panels(cc, job, notes, w);
    for (packer *p = job->packers; p < job->packers + threads->size; p++) {
        NEED(p->weights = malloc(panel_room(w->gemm, job->source)));
        NEED(p->corrections =
                 malloc(job->steps * w->gemm->nr * MOST_CORRECTIONS_A_STEP * sizeof(correction)));
    }
    if (prefers_words(job))
        w->gemm = integer_gemm_config_for(cc->target.isa, MULTIPLY_WORDS);
    TRY(place_panels(cc, job, w));
    team_run(threads, job->count, pack_task, job);
    TRY(check_stop());
    for (size_t i = 0; i < threads->size; i++)
        NEED(!job->packers[i].failed);
    notes->method = w->gemm->method;
    for (size_t i = 0; i < job->count; i++)
        notes->correction_counts[i] = (uint32_t)job->panels[i].correction_count;
    return place_corrections(cc, job, w);
}

static void limit_task(void *context, size_t task, size_t thread) {
    const pack_job *job = context;
    size_t parts = divide_up(job->steps, LONGEST_RUN), matrix = task / parts;
    (void)thread;
    integer_runs_config_for(job->weights->target->isa)
        ->limit_runs(job->limits + matrix * LIMITS_A_STEP * job->steps,
                     job->panels + matrix * job->per_matrix, job->per_matrix, job->steps,
                     task % parts * LONGEST_RUN, job->weights->can_rejoin);
}

static bool fits_in_bytes(const integer_source *s) {
    int64_t middle = s->weights->type == LINNET_INT8 ? 0 : 128;
    for (size_t i = 0; s->zero_points && i < tensor_count(s->zero_points); i++)
        if (int_at(s->zero_points, i) != middle)
            return false;
    return s->zero_points || !middle;
}

static linnet_status *limit_runs(compiler *cc, pack_job *job, team *threads, integer_weights *w) {
    /* With fewer, looking at A costs more than runs gain. */
    enum { FEWEST_COLUMNS = 17 };
    size_t matrices = job->source->matrices;
    if (w->gemm->method != MULTIPLY_BYTES || source_columns(job->source) < FEWEST_COLUMNS ||
        job->steps < SHORTEST_RUN)
        return NULL;
    float *memory;
    TRY(store_weights(cc, matrices * LIMITS_A_STEP * job->steps, &memory));
    w->can_rejoin = w->has_corrections && fits_in_bytes(job->source);
    w->limits = job->limits = (run_limit *)memory;
    if (must_pack(cc))
        team_run(threads, matrices * divide_up(job->steps, LONGEST_RUN), limit_task, job);
    return NULL;
}

linnet_status *prepack_integers(compiler *cc, const integer_source *s, integer_weights *w) {
    *w = (integer_weights){&cc->target, integer_gemm_config_for(cc->target.isa, MULTIPLY_WORDS)};
    if (!s)
        return NULL;
    if (source_depth(s) > MOST_STEPS)
        return UNSUPPORTED("a product of depth %zu is not supported", source_depth(s));
    w->gemm = integer_gemm_config_for(cc->target.isa, byte_method(&cc->target));
    pack_job job = {s, w, .per_matrix = divide_up(source_columns(s), w->gemm->nr),
                    .steps = divide_up(source_depth(s), w->gemm->kr)};
    team alone = {.size = 1};
    team *threads =
        tensor_count(s->weights) < 2 * (size_t)ELEMENTS_PER_TASK ? &alone : &cc->threads;
    job.count = s->matrices * job.per_matrix;
    NEED(w->panels = job.panels = REGION_NEW(&cc->g->memory, integer_panel, job.count));
    NEED(job.packers = calloc(threads->size, sizeof(packer)));
    linnet_status *status = pack_panels(cc, &job, threads, w);
    for (packer *p = job.packers; p < job.packers + threads->size; p++) {
        free(p->weights);
        free(p->corrections);
        region_free(&p->kept);
    }
    free(job.packers);
    return status ? status : limit_runs(cc, &job, threads, w);
}

linnet_status *make_integer_weights(compiler *cc, node *n,
                                    integer_source (*describe)(const node *n,
                                                               const tensor *weights),
                                    const void **state) {
    const value *weights = n->inputs[LINEAR_WEIGHTS],
                *zero_points = n->inputs[INTEGER_WEIGHT_ZERO_POINT];
    integer_weights *packed = REGION_NEW(&cc->g->memory, integer_weights, 1);
    NEED(*state = packed);
    if (!weights->t.known || !tensor_count(&weights->t) || (zero_points && !zero_points->t.known))
        return prepack_integers(cc, NULL, packed);
    integer_source source = describe(n, &weights->t);
    source.zero_points = zero_points ? &zero_points->t : NULL;
    TRY(prepack_integers(cc, &source, packed));
    TRY(offer_integer_unpacking(weights->memory, &source, packed));
    release_packed(cc, n, LINEAR_WEIGHTS);
    return NULL;
}
