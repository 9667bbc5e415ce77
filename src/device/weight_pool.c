#include "device/weight_pool.h"

#include "base/bulk.h"
#include "base/lock.h"

#include <stdlib.h>
#include <string.h>

enum { BUCKETS = 512 };

typedef struct shared_block {
    buffer self; /* first, so that a pointer to it can be cast back */
    buffer *memory;
    weight_pool *pool;
    struct shared_block *next, **link; /* under the pool's lock */
    digest sum;
} shared_block;

struct weight_pool {
    ref_count references;
    bool is_private, defers;
    os_mutex lock; /* guards the rest */
    size_t held, reused;
    shared_block *deferred, *buckets[BUCKETS];
};

linnet_status *weight_pool_create(bool is_private, weight_pool **out) {
    weight_pool *pool = *out = calloc(1, sizeof *pool);
    NEED(pool);
    atomic_init(&pool->references, 1);
    pool->is_private = pool->defers = is_private;
    os_mutex_init(&pool->lock);
    return NULL;
}

weight_pool *weight_pool_retain(weight_pool *pool) {
    if (pool)
        ref_retain(&pool->references);
    return pool;
}

void weight_pool_release(weight_pool *pool) {
    if (!pool || !ref_release(&pool->references))
        return;
    os_mutex_destroy(&pool->lock);
    free(pool);
}

bool weight_pool_defers(const weight_pool *pool) {
    return pool->defers;
}

static shared_block **bucket_for(weight_pool *pool, const digest *sum) {
    return &pool->buckets[sum->words[0] % BUCKETS];
}

static void link_block(shared_block *b, shared_block **list) {
    b->link = list;
    if ((b->next = *list))
        b->next->link = &b->next;
    *list = b;
}

static void unlink_block(const shared_block *b) {
    if ((*b->link = b->next))
        b->next->link = b->link;
}

static void destroy_block(buffer *self) {
    shared_block *b = (shared_block *)self;
    lock_take(&b->pool->lock);
    unlink_block(b);
    b->pool->held -= self->size;
    lock_drop(&b->pool->lock);
    buffer_release(b->memory);
    weight_pool_release(b->pool);
    free(b);
}

/* A block whose last user has gone stays listed until that thread gets the lock. */
static bool retain_if_alive(buffer *b) {
    size_t count = atomic_load(&b->references);
    while (count && !atomic_compare_exchange_weak(&b->references, &count, count + 1))
        continue;
    return count;
}

/* Under the lock. */
static buffer *find_block(weight_pool *pool, const digest *sum) {
    for (shared_block *b = *bucket_for(pool, sum); b; b = b->next) {
        if (digest_equal(b->sum, *sum) && retain_if_alive(&b->self)) {
            pool->reused += b->self.size;
            return &b->self;
        }
    }
    return NULL;
}

/* Gives a block that another thread added meanwhile, if there is one. */
static linnet_status *add_block(weight_pool *pool, const digest *sum, buffer *memory,
                                const void *data, size_t size, buffer **out) {
    shared_block *b = malloc(sizeof *b);
    NEED(b);
    lock_take(&pool->lock);
    if ((*out = find_block(pool, sum))) {
        free(b);
    } else {
        *b = (shared_block){{1, BUFFER_SHARED, (void *)data, size, destroy_block},
                            buffer_retain(memory),
                            weight_pool_retain(pool),
                            .sum = *sum};
        link_block(b, pool->defers ? &pool->deferred : bucket_for(pool, sum));
        pool->held += size;
        *out = &b->self;
    }
    lock_drop(&pool->lock);
    return NULL;
}

linnet_status *weight_pool_index(weight_pool *pool, size_t threads) {
    enum { BYTES_PER_THREAD = 4 << 20 };
    team hashers;
    team_create(&hashers, pool->deferred ? min_size(threads, pool->held / BYTES_PER_THREAD) : 1);
    linnet_status *status = NULL;
    for (shared_block *b; (b = pool->deferred) &&
                          !(status = bulk_digest(&hashers, b->self.data, b->self.size, &b->sum));) {
        unlink_block(b);
        link_block(b, bucket_for(pool, &b->sum));
    }
    team_destroy(&hashers);
    if (!status && pool->defers)
        pool->defers = false;
    return status;
}

linnet_status *weight_pool_share(weight_pool *pool, team *threads, buffer *memory, const void *data,
                                 size_t size, buffer **out) {
    digest sum = {0};
    if (!pool->defers)
        TRY(bulk_digest(threads, data, size, &sum));
    return add_block(pool, &sum, memory, data, size, out);
}

/* For bytes that are unaligned, or whose buffer only one thread may release. */
static linnet_status *share_copy(weight_pool *pool, team *threads, const void *data, size_t size,
                                 buffer **out) {
    digest sum;
    TRY(bulk_digest(threads, data, size, &sum));
    lock_take(&pool->lock);
    *out = find_block(pool, &sum);
    lock_drop(&pool->lock);
    if (*out)
        return NULL;
    buffer *copy;
    TRY(buffer_create_persistent(size, &copy));
    linnet_status *status = add_block(pool, &sum, copy, memcpy(copy->data, data, size), size, out);
    buffer_release(copy);
    return status;
}

linnet_status *weight_pool_share_constant(weight_pool *pool, team *threads, size_t size,
                                          buffer **memory, void **data) {
    buffer *old = *memory, *shared;
    bool is_own = old->kind <= BUFFER_PAGES && old->data == *data;
    /* The system shares a mapped file, and variants share what they did not make themselves. */
    if (old->kind == BUFFER_SHARED || old->kind == BUFFER_FILE || (pool->is_private && !is_own))
        return NULL;
    TRY(is_own ? weight_pool_share(pool, threads, old, *data, size, &shared)
               : share_copy(pool, threads, *data, size, &shared));
    buffer_release(old);
    *memory = shared;
    *data = shared->data;
    return NULL;
}

void weight_pool_count(weight_pool *pool, linnet_sharing_stats *stats) {
    lock_take(&pool->lock);
    stats->held = pool->held;
    stats->reused = pool->reused;
    lock_drop(&pool->lock);
}
