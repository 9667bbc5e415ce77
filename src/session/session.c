#include "session/session.h"

#include "base/os.h"
#include "base/thread_pool.h"
#include "passes/passes.h"

#include <stdlib.h>
#include <string.h>

linnet_status *read_sized(void *ours, size_t size, const void *theirs) {
    size_t given = theirs ? *(const size_t *)theirs : 0;
    if (theirs && (given < sizeof given || given > 4096))
        return INVALID("the options' size field is not set: start from their _INIT macro");
    for (size_t i = size; i < given; i++)
        if (((const char *)theirs)[i])
            return UNSUPPORTED("an option is set that version %s does not have", LINNET_VERSION);
    if (given)
        memcpy(ours, theirs, min_size(size, given));
    return NULL;
}

static linnet_status *refuse_unsupported(const linnet_info *info) {
    size_t size = 1;
    for (size_t i = 0; i < info->unsupported_count; i++)
        size += strlen(info->unsupported[i]) + 2;
    char *list = malloc(size), *end = list;
    NEED(list);
    for (size_t i = 0; i < info->unsupported_count; i++)
        end = stpcpy(stpcpy(end, i ? "; " : ""), info->unsupported[i]);
    linnet_status *status = UNSUPPORTED("the model needs what is not supported: %s", list);
    free(list);
    return status;
}

static linnet_status *compile(linnet_session *session, const linnet_options *options, graph *g) {
    TRY(declare_inputs(session, options, g));
    TRY(simplify(g));
    linnet_provider *cpu = session->env->cpu;
    linnet_compile_options how = {sizeof how, session->threads, options->plain};
    return cpu->compile(cpu, g, &how, &session->executable);
}

static linnet_status *fill_session(linnet_session *session, const linnet_model *model,
                                   const linnet_options *options) {
    session->facts = model->facts;
    ref_retain(&model->facts->references);
    if (model->facts->info.unsupported_count)
        return refuse_unsupported(&model->facts->info);
    session->threads =
        options->threads ? options->threads : (int)min_int(os_usable_cores(), MAX_THREADS);
    graph *g;
    TRY(graph_clone(model->g, &g));
    linnet_status *status = compile(session, options, g);
    graph_destroy(g);
    return status;
}

linnet_status *linnet_session_create(const linnet_model *model, const linnet_options *given,
                                     linnet_session **out) {
    if (out)
        *out = NULL;
    if (!model || !out)
        return INVALID("the model or the place for the session is null");
    linnet_options options = {0};
    TRY(read_sized(&options, sizeof options, given));
    if (options.threads < 0 || options.threads > MAX_THREADS)
        return INVALID("%d threads were asked for; expected 1 to %d, or 0 for the default",
                       options.threads, MAX_THREADS);
    linnet_session *session = calloc(1, sizeof *session);
    NEED(session);
    linnet_status *status = env_acquire(options.env, &session->env);
    if (!status)
        status = fill_session(session, model, &options);
    if (!status) {
        *out = session;
        return NULL;
    }
    bool about_model = session->facts;
    linnet_session_release(session);
    return about_model ? status_within(status, "%s", model->facts->origin) : status;
}

linnet_status *linnet_session_open(const char *path, const linnet_options *options,
                                   linnet_session **out) {
    if (out)
        *out = NULL;
    linnet_model *model;
    TRY(linnet_model_load(path, &model));
    linnet_status *status = linnet_session_create(model, options, out);
    linnet_model_release(model);
    return status;
}

void linnet_session_release(linnet_session *session) {
    if (!session)
        return;
    if (session->executable)
        session->executable->destroy(session->executable);
    linnet_env_release(session->env);
    facts_release(session->facts);
    free(session->rules);
    free(session);
}

const linnet_info *linnet_session_info(const linnet_session *session) {
    return &session->facts->info;
}
const char *linnet_session_device(const linnet_session *session) {
    return session->env->cpu->description;
}
int linnet_session_threads(const linnet_session *session) {
    return session->threads;
}
