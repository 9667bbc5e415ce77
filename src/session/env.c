#include "session/session.h"

#include "cpu/provider.h"

#include <pthread.h>
#include <stdlib.h>

/* A weak reference: the shared environment goes with its last session, never at exit. Counts fall
 * under the lock, so that nobody revives one that is being destroyed. */
static pthread_mutex_t shared_lock = PTHREAD_MUTEX_INITIALIZER;
static linnet_env *shared_env;

linnet_status *linnet_env_create(linnet_env **out) {
    if (!out)
        return INVALID("the place for the environment is null");
    linnet_env *env = *out = calloc(1, sizeof *env);
    NEED(env);
    atomic_init(&env->references, 1);
    linnet_status *status = cpu_provider_create(&env->cpu);
    if (status) {
        free(env);
        *out = NULL;
    }
    return status;
}

linnet_status *env_acquire(linnet_env *env, linnet_env **out) {
    linnet_status *status = NULL;
    pthread_mutex_lock(&shared_lock);
    *out = env ? env : shared_env;
    if (*out) {
        ref_retain(&(*out)->references);
    } else {
        status = linnet_env_create(out);
        shared_env = *out;
    }
    pthread_mutex_unlock(&shared_lock);
    return status;
}

void linnet_env_release(linnet_env *env) {
    if (!env)
        return;
    pthread_mutex_lock(&shared_lock);
    bool last = ref_release(&env->references);
    if (last && env == shared_env)
        shared_env = NULL;
    pthread_mutex_unlock(&shared_lock);
    if (!last)
        return;
    env->cpu->destroy(env->cpu);
    free(env);
}
