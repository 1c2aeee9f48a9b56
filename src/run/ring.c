#include "run/ring.h"

#include "base/size.h"
#include "library/context.h"
#include "run/trust.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_SLOTS = 4, RING_BYTES = 64 << 20 };

struct tgen_ring {
    tgen_context *context;
    tgen_slab slots[MAX_SLOTS];
    void *buffers[MAX_SLOTS];
    uint64_t buffer_bytes;
    size_t depth; /* slots in use */

    /* These belong to whichever thread fills. */
    tgen_ring_order order;
    tgen_cursor cursor;
    size_t unchecked; /* the first array that the device has not been checked on */
    json_t *checks;   /* the tally of tgen_trust_needs_check */
    tgen_status status;
    tgen_error error;

    pthread_t thread;
    bool has_thread;
    pthread_mutex_t mutex; /* guards the rest */
    pthread_cond_t changed;
    uint64_t filled, dropped;
    bool ended;   /* no more slabs will come; `status` says why */
    bool wanted;  /* the thread is to fill */
    bool filling; /* and is doing so just now */
    bool closing;
};

static bool find_box(tgen_ring *ring, tgen_slab *slab) {
    const tgen_ring_order *order = &ring->order;
    while (ring->cursor.array < order->plan->array_count) {
        slab->from = ring->cursor;
        slab->array = ring->cursor.array;
        if (tgen_cursor_next(&ring->cursor, order->slab_bytes, &slab->box))
            return true;
        ring->cursor = tgen_cursor_at(order->plan, order->rank, slab->array + 1);
    }
    return false;
}

/* Fills the slot that follows the newest. False at the plan's end, or on a failure. */
static bool fill_slot(tgen_ring *ring, size_t slot) {
    tgen_slab *slab = &ring->slots[slot];
    if (!find_box(ring, slab))
        return false;
    const tgen_array *array = ring->order.plan->arrays[slab->array];
    slab->bytes = tgen_box_bytes(array, &slab->box);
    slab->data = ring->order.store ? ring->buffers[slot] : NULL;
    if (!ring->order.trusted && slab->array >= ring->unchecked &&
        tgen_trust_needs_check(ring->checks, array))
        ring->status = tgen_context_check(ring->context, array, &ring->error);
    ring->unchecked = slab->array + 1;
    if (ring->status == TGEN_OK)
        ring->status = tgen_fill_host(ring->context, array, slab->box.start, slab->box.count,
                                      slab->data, slab->bytes, &slab->digest, &ring->error);
    return ring->status == TGEN_OK;
}

/* Called with the mutex held, which it gives up meanwhile. */
static void produce(tgen_ring *ring) {
    size_t slot = ring->filled % ring->depth;
    ring->filling = true;
    pthread_mutex_unlock(&ring->mutex);
    bool made = fill_slot(ring, slot);
    pthread_mutex_lock(&ring->mutex);
    ring->filling = false;
    ring->filled += made;
    ring->ended = !made;
}

static void *fill_ahead(void *argument) {
    tgen_ring *ring = argument;
    pthread_mutex_lock(&ring->mutex);
    while (!ring->closing) {
        if (ring->wanted && !ring->ended && ring->filled - ring->dropped < ring->depth) {
            produce(ring);
            pthread_cond_signal(&ring->changed);
        } else {
            pthread_cond_wait(&ring->changed, &ring->mutex);
        }
    }
    pthread_mutex_unlock(&ring->mutex);
    return NULL;
}

tgen_ring *tgen_ring_create(tgen_context *context) {
    tgen_ring *ring = calloc(1, sizeof *ring);
    if (ring) {
        ring->context = context;
        ring->checks = json_object(); /* without it, every array is checked */
        pthread_mutex_init(&ring->mutex, NULL);
        pthread_cond_init(&ring->changed, NULL);
    }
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
    if (ring->has_thread) {
        pthread_mutex_lock(&ring->mutex);
        ring->closing = true;
        pthread_cond_signal(&ring->changed);
        pthread_mutex_unlock(&ring->mutex);
        pthread_join(ring->thread, NULL);
    }
    release_buffers(ring);
    pthread_cond_destroy(&ring->changed);
    pthread_mutex_destroy(&ring->mutex);
    json_decref(ring->checks);
    free(ring);
}

static tgen_status provide_buffers(tgen_ring *ring, tgen_error *err) {
    const tgen_ring_order *order = &ring->order;
    uint64_t bytes = tgen_plan_largest_slab(order->plan, order->slab_bytes);
    if (bytes > ring->buffer_bytes) {
        release_buffers(ring);
        ring->buffer_bytes = bytes;
    }
    if (order->ahead)
        ring->depth = tgen_max(2, tgen_min(MAX_SLOTS, RING_BYTES / ring->buffer_bytes));
    for (size_t slot = 0; slot < ring->depth; slot++) {
        if (!ring->buffers[slot])
            ring->buffers[slot] = tgen_context_alloc(ring->context, ring->buffer_bytes);
        if (!ring->buffers[slot])
            return tgen_no_memory(err);
    }
    return TGEN_OK;
}

tgen_status tgen_ring_start(tgen_ring *ring, const tgen_ring_order *order, tgen_error *err) {
    ring->order = *order;
    ring->cursor = tgen_cursor_at(order->plan, order->rank, order->plan->first);
    ring->unchecked = 0;
    ring->status = TGEN_OK;
    ring->depth = 1;
    if (order->store && provide_buffers(ring, err) != TGEN_OK)
        return TGEN_SYSTEM_FAILED;
    if (order->ahead && !ring->has_thread) {
        int failure = pthread_create(&ring->thread, NULL, fill_ahead, ring);
        if (failure)
            return tgen_fail(err, "cannot start a thread: %s", strerror(failure));
        ring->has_thread = true;
    }
    pthread_mutex_lock(&ring->mutex);
    ring->filled = ring->dropped = 0;
    ring->ended = false;
    ring->wanted = order->ahead;
    if (ring->wanted)
        pthread_cond_signal(&ring->changed);
    pthread_mutex_unlock(&ring->mutex);
    return TGEN_OK;
}

void tgen_ring_halt(tgen_ring *ring) {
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
            produce(ring);
    }
    *slab = ring->filled > ring->dropped ? &ring->slots[ring->dropped % ring->depth] : NULL;
    pthread_mutex_unlock(&ring->mutex);
    if (*slab || ring->status == TGEN_OK)
        return TGEN_OK;
    *err = ring->error;
    return ring->status;
}

void tgen_ring_drop(tgen_ring *ring) {
    pthread_mutex_lock(&ring->mutex);
    ring->dropped++;
    if (ring->wanted)
        pthread_cond_signal(&ring->changed);
    pthread_mutex_unlock(&ring->mutex);
}
