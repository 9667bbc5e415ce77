/* linnet run */
#include "cli.h"

#include <inttypes.h>
#include <math.h>

enum { SHOWN = 8 };

static void print_statistics(const double *x, size_t count) {
    double low = INFINITY, high = -INFINITY, sum = 0;
    size_t nans = 0;
    for (size_t i = 0; i < count; i++) {
        nans += isnan(x[i]) != 0;
        low = fmin(low, x[i]);
        high = fmax(high, x[i]);
        sum += isnan(x[i]) ? 0 : x[i];
    }
    if (nans < count)
        print_line("  min %g, max %g, mean %g", low, high, sum / (double)(count - nans));
    if (nans)
        print_line("  %zu of %zu values are NaN", nans, count);
}

static bool summarise(const char *name, const linnet_tensor *t) {
    linnet_tensor *reals;
    if (!succeeded(linnet_tensor_convert(t, LINNET_FLOAT64, &reals), NULL))
        return false;
    const double *x = linnet_tensor_data(reals);
    const int64_t *wide = linnet_tensor_data(t);
    size_t count = linnet_tensor_count(t);
    phrase values = {0};
    for (size_t i = 0; i < min_size(count, SHOWN); i++) {
        if (linnet_tensor_type(t) == LINNET_INT64)
            phrase_add(&values, " %" PRId64, wide[i]);
        else if (linnet_tensor_type(t) == LINNET_UINT64)
            phrase_add(&values, " %" PRIu64, (uint64_t)wide[i]);
        else
            phrase_add(&values, " %.*g", x[i] == floor(x[i]) ? 10 : 6, x[i]);
    }
    print_line("%s: %s", name, tensor_text(t).text);
    if (count)
        print_line(" %s%s", values.text, count > SHOWN ? " ..." : "");
    if (count > SHOWN)
        print_statistics(x, count);
    linnet_tensor_release(reals);
    return true;
}

bool run_command(const arguments *args) {
    workload w;
    bool done = load_workload(args->target, &w) && gather_inputs(args, args->random_inputs, &w) &&
                start_workload(args, &w) && run_workload(&w, NULL);
    if (done && args->output_folder)
        done = save_outputs(args->output_folder, &w);
    for (size_t i = 0; done && !args->output_folder && i < w.info->output_count; i++)
        done = summarise(w.info->outputs[i]->name, w.outputs[i]);
    close_workload(&w);
    return done;
}
