#include "run/ring.h"

#include "library/context.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { SPARE_SLOTS = 2, MAX_SLOTS = TGEN_MAX_WORKERS + SPARE_SLOTS, RING_BYTES = 96 << 20 };

typedef struct {
    tgen_ring *ring;
    int worker; /* -1 for the one that fills */
    pthread_t id;
} helper;

struct tgen_ring {
    tgen_context *context;
    tgen_times *times;
    tgen_slab slots[MAX_SLOTS];
    void *buffers[MAX_SLOTS];
    uint64_t buffer_bytes;
    size_t depth; /* slots in use */
    helper helpers[1 + TGEN_MAX_WORKERS];
    int helper_count;
    tgen_ring_order order;

    /* These belong to whichever thread fills. */
    tgen_renderer *renderer;
    tgen_cursor cursor;
    tgen_shard_cursor shard_cursor;
    tgen_status fill_status;
    tgen_error fill_error;

    pthread_mutex_t mutex; /* guards the rest */
    pthread_cond_t changed;
    uint64_t filled, begun, dropped; /* slabs; `begun` counts those that threads began to take */
    bool taken[MAX_SLOTS];
    bool ended;   /* no more slabs will come; `fill_status` says why */
    bool wanted;  /* the thread is to fill */
    bool filling; /* and is doing so just now */
    int takers;   /* threads that are to take */
    int taking;   /* and are doing so */
    double taking_since;
    tgen_status take_status;
    tgen_error take_error;
    bool closing;
};

static bool fill_block(tgen_ring *ring, tgen_slab *slab) {
    const tgen_ring_order *order = &ring->order;
    const tgen_plan *plan = &order->work->plan;
    for (;; ring->cursor = tgen_cursor_at(plan, order->rank, slab->stage + 1)) {
        if (ring->cursor.array >= plan->array_count)
            return false;
        slab->from = ring->cursor;
        slab->stage = ring->cursor.array;
        if (tgen_cursor_next(&ring->cursor, order->slab_bytes, &slab->box))
            break;
    }
    const tgen_array *array = plan->arrays[slab->stage];
    uint64_t bytes = tgen_box_bytes(array, &slab->box);
    tgen_term term = {.array = slab->stage};
    tgen_outcome_clear(&slab->outcome);
    slab->range = (tgen_range){0};
    ring->fill_status = tgen_fill_host(ring->context, array, slab->box.start, slab->box.count,
                                       slab->data, bytes, &term.digest, &ring->fill_error);
    if (ring->fill_status == TGEN_OK && !tgen_outcome_add(&slab->outcome, term, bytes))
        ring->fill_status = tgen_no_memory(&ring->fill_error);
    return ring->fill_status == TGEN_OK;
}

static bool fill_range(tgen_ring *ring, tgen_slab *slab) {
    const tgen_work *work = ring->order.work;
    if (!tgen_shard_next(&ring->shard_cursor, ring->order.slab_bytes, &slab->range))
        return false;
    slab->stage = ring->shard_cursor.entered - 1;
    slab->rest = (tgen_range){slab->range.begin, ring->shard_cursor.window.end};
    if (work->whole_items)
        slab->range = (tgen_range){tgen_layout_snap(work->layout, slab->range.begin),
                                   tgen_layout_snap(work->layout, slab->range.end)};
    ring->fill_status =
        tgen_render(ring->renderer, slab->range, slab->data, &slab->outcome, &ring->fill_error);
    return ring->fill_status == TGEN_OK;
}

/* This and the next are called with the mutex held, which they give up meanwhile. */
static void fill_next(tgen_ring *ring) {
    size_t slot = ring->filled % ring->depth;
    tgen_slab *slab = &ring->slots[slot];
    ring->filling = true;
    pthread_mutex_unlock(&ring->mutex);
    double began = tgen_seconds();
    slab->data = ring->order.take ? ring->buffers[slot] : NULL;
    bool made = ring->order.work->layout ? fill_range(ring, slab) : fill_block(ring, slab);
    ring->times->generating += tgen_seconds() - began;
    pthread_mutex_lock(&ring->mutex);
    ring->filling = ring->taken[slot] = false;
    ring->filled += made;
    ring->ended = !made;
}

static void take_next(tgen_ring *ring, int worker) {
    size_t slot = ring->begun++ % ring->depth;
    const tgen_slab *slab = &ring->slots[slot];
    if (ring->taking++ == 0)
        ring->taking_since = tgen_seconds();
    pthread_mutex_unlock(&ring->mutex);
    tgen_error cause;
    tgen_status status = ring->order.take
                             ? ring->order.take(ring->order.self, worker, slab->stage, slab, &cause)
                             : TGEN_OK;
    pthread_mutex_lock(&ring->mutex);
    if (--ring->taking == 0)
        ring->times->moving += tgen_seconds() - ring->taking_since;
    ring->taken[slot] = status == TGEN_OK;
    if (status != TGEN_OK && ring->take_status == TGEN_OK) {
        ring->take_status = status;
        ring->take_error = cause;
    }
}

static void *help(void *argument) {
    const helper *self = argument;
    tgen_ring *ring = self->ring;
    pthread_mutex_lock(&ring->mutex);
    while (!ring->closing) {
        if (self->worker < 0 && ring->wanted && !ring->ended &&
            ring->filled - ring->dropped < ring->depth) {
            fill_next(ring);
            pthread_cond_broadcast(&ring->changed);
        } else if (self->worker >= 0 && self->worker < ring->takers && ring->begun < ring->filled &&
                   ring->take_status == TGEN_OK) {
            take_next(ring, self->worker);
            pthread_cond_broadcast(&ring->changed);
        } else {
            pthread_cond_wait(&ring->changed, &ring->mutex);
        }
    }
    pthread_mutex_unlock(&ring->mutex);
    return NULL;
}

tgen_ring *tgen_ring_create(const tgen_run *run) {
    tgen_ring *ring = calloc(1, sizeof *ring);
    if (!ring || !(ring->renderer = tgen_renderer_create(run->context, run->threads))) {
        free(ring);
        return NULL;
    }
    ring->context = run->context;
    ring->times = run->times;
    pthread_mutex_init(&ring->mutex, NULL);
    pthread_cond_init(&ring->changed, NULL);
    return ring;
}

static void release_buffers(tgen_ring *ring) {
    for (size_t slot = 0; slot < MAX_SLOTS; slot++) {
        if (ring->buffers[slot])
            tgen_context_release(ring->context, ring->buffers[slot]);
        ring->buffers[slot] = NULL;
    }
}

void tgen_ring_free(tgen_ring *ring) {
    if (!ring)
        return;
    pthread_mutex_lock(&ring->mutex);
    ring->closing = true;
    pthread_cond_broadcast(&ring->changed);
    pthread_mutex_unlock(&ring->mutex);
    for (int i = 0; i < ring->helper_count; i++)
        pthread_join(ring->helpers[i].id, NULL);
    release_buffers(ring);
    for (size_t slot = 0; slot < MAX_SLOTS; slot++)
        free(ring->slots[slot].outcome.terms);
    tgen_renderer_free(ring->renderer);
    pthread_cond_destroy(&ring->changed);
    pthread_mutex_destroy(&ring->mutex);
    free(ring);
}

static tgen_status provide_buffers(tgen_ring *ring, tgen_error *err) {
    tgen_ring_order *order = &ring->order;
    const tgen_work *work = order->work;
    uint64_t bytes = work->layout ? tgen_max(order->slab_bytes,
                                             tgen_max(work->shards.unit, work->shards.turn_bytes)) +
                                        TGEN_WIDEST_ITEM
                                  : tgen_plan_largest_slab(&work->plan, order->slab_bytes);
    if (bytes > ring->buffer_bytes) {
        release_buffers(ring);
        ring->buffer_bytes = bytes;
    }
    if (order->ahead)
        ring->depth = tgen_max(2, tgen_min(tgen_max(2, (uint64_t)order->takers) + SPARE_SLOTS,
                                           RING_BYTES / ring->buffer_bytes));
    for (size_t slot = 0; slot < ring->depth; slot++) {
        if (!ring->buffers[slot])
            ring->buffers[slot] = tgen_context_alloc(ring->context, ring->buffer_bytes);
        if (!ring->buffers[slot])
            return tgen_no_memory(err);
    }
    return TGEN_OK;
}

static tgen_status provide_helpers(tgen_ring *ring, int count, tgen_error *err) {
    for (; ring->helper_count < count; ring->helper_count++) {
        helper *next = &ring->helpers[ring->helper_count];
        *next = (helper){.ring = ring, .worker = ring->helper_count - 1};
        int failure = pthread_create(&next->id, NULL, help, next);
        if (failure)
            return tgen_fail(err, "cannot start a thread: %s", strerror(failure));
    }
    return TGEN_OK;
}

tgen_status tgen_ring_start(tgen_ring *ring, const tgen_ring_order *order, tgen_error *err) {
    const tgen_work *work = order->work;
    ring->order = *order;
    ring->order.takers = order->ahead && order->takers > 1
                             ? (int)tgen_min((uint64_t)order->takers, TGEN_MAX_WORKERS)
                             : 0;
    ring->shard_cursor = (tgen_shard_cursor){.shards = &work->shards, .rank = order->rank};
    if (!work->layout)
        ring->cursor = tgen_cursor_at(&work->plan, order->rank, work->plan.first);
    ring->fill_status = TGEN_OK;
    ring->depth = 1;
    tgen_status status =
        work->layout ? tgen_renderer_start(ring->renderer, work->layout, work->crcs, err) : TGEN_OK;
    if (status == TGEN_OK && order->take)
        status = provide_buffers(ring, err);
    if (status == TGEN_OK && order->ahead)
        status = provide_helpers(ring, 1 + ring->order.takers, err);
    pthread_mutex_lock(&ring->mutex);
    ring->filled = ring->begun = ring->dropped = 0;
    ring->take_status = TGEN_OK;
    ring->ended = false;
    ring->wanted = order->ahead && status == TGEN_OK;
    if (ring->wanted)
        pthread_cond_broadcast(&ring->changed);
    pthread_mutex_unlock(&ring->mutex);
    return status;
}

void tgen_ring_pause(tgen_ring *ring) {
    pthread_mutex_lock(&ring->mutex);
    ring->takers = 0;
    while (ring->taking)
        pthread_cond_wait(&ring->changed, &ring->mutex);
    pthread_mutex_unlock(&ring->mutex);
}

void tgen_ring_halt(tgen_ring *ring) {
    tgen_ring_pause(ring);
    pthread_mutex_lock(&ring->mutex);
    ring->wanted = false;
    while (ring->filling)
        pthread_cond_wait(&ring->changed, &ring->mutex);
    pthread_mutex_unlock(&ring->mutex);
}

tgen_status tgen_ring_peek(tgen_ring *ring, const tgen_slab **slab, tgen_error *err) {
    pthread_mutex_lock(&ring->mutex);
    while (ring->filled == ring->dropped && !ring->ended) {
        if (ring->wanted)
            pthread_cond_wait(&ring->changed, &ring->mutex);
        else
            fill_next(ring);
    }
    *slab = ring->filled > ring->dropped ? &ring->slots[ring->dropped % ring->depth] : NULL;
    pthread_mutex_unlock(&ring->mutex);
    if (*slab || ring->fill_status == TGEN_OK)
        return TGEN_OK;
    *err = ring->fill_error;
    return ring->fill_status;
}

tgen_status tgen_ring_take(tgen_ring *ring, tgen_error *err) {
    pthread_mutex_lock(&ring->mutex);
    if (ring->takers != ring->order.takers) {
        ring->takers = ring->order.takers;
        pthread_cond_broadcast(&ring->changed);
    }
    while (!ring->taken[ring->dropped % ring->depth] && ring->take_status == TGEN_OK) {
        if (ring->takers)
            pthread_cond_wait(&ring->changed, &ring->mutex);
        else
            take_next(ring, 0);
    }
    tgen_status status = ring->take_status;
    if (status != TGEN_OK)
        *err = ring->take_error;
    pthread_mutex_unlock(&ring->mutex);
    return status;
}

void tgen_ring_drop(tgen_ring *ring) {
    pthread_mutex_lock(&ring->mutex);
    ring->dropped++;
    if (ring->wanted)
        pthread_cond_broadcast(&ring->changed);
    pthread_mutex_unlock(&ring->mutex);
}
