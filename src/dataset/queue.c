#include "dataset/queue.h"

#include "io/transport/posix.h"

#include <pthread.h>
#include <stdlib.h>

enum {
    MOST_PARTS = 64, /* of a batch; files near by are many to a batch, and distant ones one */
    BATCH_BYTES = 256 << 10,
    DISTANT_THREADS = 8,
    MOST_BATCHES = TGEN_MAX_WORKERS + 2
};

typedef struct {
    const char *path;
    const unsigned char *bytes;
    uint64_t size;
    tgen_mark before;
    tgen_status status;
} queued_part;

typedef struct {
    unsigned char *buffer, *found; /* the parts' bytes and paths; as much again to read into */
    uint64_t room, used;
    queued_part parts[MOST_PARTS];
    size_t count;
    bool done;
    double seconds;
    tgen_error error; /* of the first part that failed */
} batch;

struct tgen_queue {
    tgen_route route;
    tgen_times *times;
    bool writes;
    size_t batch_parts, depth;
    batch batches[MOST_BATCHES];
    pthread_t threads[TGEN_MAX_WORKERS];
    size_t thread_count;

    /* What the batches that were retired, in order, have shown. */
    uint64_t retired;
    tgen_ranges suspects;
    tgen_status status;
    tgen_error error;
    tgen_mark failed;

    pthread_mutex_t mutex; /* guards the rest, and `done` */
    pthread_cond_t work, ended;
    uint64_t submitted, begun;
    bool closing;
};

static bool is_intact(const tgen_queue *queue, const queued_part *part, unsigned char *found) {
    tgen_handle handle = {.mode = TGEN_READ, .uncached = queue->route.uncached};
    tgen_error ignored;
    bool intact =
        tgen_handle_open(&handle, queue->route.transport, part->path, &ignored) == TGEN_OK &&
        handle.size == part->size &&
        tgen_handle_read(&handle, found, part->size, 0, &ignored) == TGEN_OK &&
        memcmp(found, part->bytes, part->size) == 0;
    (void)tgen_handle_close(&handle, NULL);
    return intact;
}

static void carry_out(const tgen_queue *queue, batch *next) {
    double began = tgen_seconds();
    tgen_status status = TGEN_OK;
    for (queued_part *part = next->parts; part < next->parts + next->count; part++) {
        if (!queue->writes)
            status = is_intact(queue, part, next->found) ? TGEN_OK : TGEN_DATA_DIFFER;
        else if (status == TGEN_OK)
            status = queue->route.transport->put(part->path, part->bytes, part->size,
                                                 TGEN_PUT_QUICKLY, &next->error);
        part->status = status;
    }
    next->seconds = tgen_seconds() - began;
}

static void *serve(void *argument) {
    tgen_queue *queue = argument;
    pthread_mutex_lock(&queue->mutex);
    while (!queue->closing) {
        if (queue->begun == queue->submitted) {
            pthread_cond_wait(&queue->work, &queue->mutex);
            continue;
        }
        batch *next = &queue->batches[queue->begun++ % queue->depth];
        pthread_mutex_unlock(&queue->mutex);
        carry_out(queue, next);
        pthread_mutex_lock(&queue->mutex);
        next->done = true;
        pthread_cond_signal(&queue->ended);
    }
    pthread_mutex_unlock(&queue->mutex);
    return NULL;
}

/* Without threads, for want of a core or because none would start, the caller does the work. */
tgen_queue *tgen_queue_create(const tgen_run *run, const tgen_route *route, const char *folder,
                              bool writes) {
    tgen_queue *queue = malloc(sizeof *queue);
    if (!queue)
        return NULL;
    bool is_near = tgen_volume_of(folder).is_local && (writes || !route->uncached);
    size_t threads =
        is_near ? tgen_min((uint64_t)run->io_threads, TGEN_MAX_WORKERS) : DISTANT_THREADS;
    *queue = (tgen_queue){*route, run->times, writes, is_near && threads ? MOST_PARTS / 2 : 1,
                          .depth = threads ? threads + 2 : 1};
    pthread_mutex_init(&queue->mutex, NULL);
    pthread_cond_init(&queue->work, NULL);
    pthread_cond_init(&queue->ended, NULL);
    while (queue->thread_count < threads &&
           pthread_create(&queue->threads[queue->thread_count], NULL, serve, queue) == 0)
        queue->thread_count++;
    return queue;
}

void tgen_queue_free(tgen_queue *queue) {
    if (!queue)
        return;
    pthread_mutex_lock(&queue->mutex);
    queue->closing = true;
    pthread_cond_broadcast(&queue->work);
    pthread_mutex_unlock(&queue->mutex);
    for (size_t i = 0; i < queue->thread_count; i++)
        pthread_join(queue->threads[i], NULL);
    for (size_t i = 0; i < queue->depth; i++)
        free(queue->batches[i].buffer);
    pthread_cond_destroy(&queue->work);
    pthread_cond_destroy(&queue->ended);
    pthread_mutex_destroy(&queue->mutex);
    free(queue->suspects.items);
    free(queue);
}

static batch *open_batch(tgen_queue *queue) {
    return &queue->batches[queue->submitted % queue->depth];
}

static void retire_oldest(tgen_queue *queue) {
    batch *oldest = &queue->batches[queue->retired++ % queue->depth];
    if (queue->thread_count == 0)
        carry_out(queue, oldest);
    pthread_mutex_lock(&queue->mutex);
    while (queue->thread_count > 0 && !oldest->done)
        pthread_cond_wait(&queue->ended, &queue->mutex);
    oldest->done = false;
    pthread_mutex_unlock(&queue->mutex);
    for (queued_part *part = oldest->parts;
         part < oldest->parts + oldest->count && queue->status == TGEN_OK; part++) {
        uint64_t number = part->before.next;
        if (part->status == TGEN_OK ||
            (!queue->writes && tgen_ranges_add(&queue->suspects, (tgen_range){number, number + 1})))
            continue;
        queue->status = queue->writes ? part->status : tgen_no_memory(&oldest->error);
        queue->error = oldest->error;
        queue->failed = part->before;
    }
    queue->times->moving += oldest->seconds / (double)tgen_max(queue->thread_count, 1);
    oldest->count = oldest->used = 0;
}

static void submit(tgen_queue *queue) {
    pthread_mutex_lock(&queue->mutex);
    queue->submitted++;
    pthread_cond_signal(&queue->work);
    pthread_mutex_unlock(&queue->mutex);
    if (queue->submitted - queue->retired == queue->depth)
        retire_oldest(queue);
}

tgen_status tgen_queue_reserve(tgen_queue *queue, const tgen_file *file, unsigned char **room,
                               tgen_error *err) {
    uint64_t size = file->size + file->layout.part_count * PATH_MAX + TGEN_PAGE;
    batch *open = open_batch(queue);
    if (open->count >= queue->batch_parts || (open->count > 0 && open->used + size > open->room))
        submit(queue);
    open = open_batch(queue);
    if (size > open->room) {
        free(open->buffer);
        open->room = tgen_ceil_div(size, BATCH_BYTES) * BATCH_BYTES;
        open->buffer = aligned_alloc(TGEN_PAGE, queue->writes ? open->room : 2 * open->room);
        open->room = open->buffer ? open->room : 0;
        open->found = open->buffer ? open->buffer + open->room : NULL;
    }
    if (queue->status != TGEN_OK) {
        *err = queue->error;
        return queue->status;
    }
    *room = open->buffer ? open->buffer + open->used : NULL;
    return *room ? TGEN_OK : tgen_no_memory(err);
}

void tgen_queue_add(tgen_queue *queue, const tgen_file *file, tgen_mark before) {
    enum { CACHE_LINE = 64 };
    batch *open = open_batch(queue);
    const unsigned char *bytes = open->buffer + open->used;
    char *path = (char *)open->buffer + open->used + file->size;
    for (size_t i = 0; i < file->layout.part_count; i++) {
        const tgen_part *part = &file->layout.parts[i];
        open->parts[open->count++] =
            (queued_part){path, bytes + part->start, part->size, .before = before};
        path = stpcpy(path, file->part_paths[i]) + 1;
    }
    open->used = tgen_ceil_div((uint64_t)(path - (char *)open->buffer), CACHE_LINE) * CACHE_LINE;
}

tgen_status tgen_queue_drain(tgen_queue *queue, tgen_mark *mark, tgen_error *err) {
    if (open_batch(queue)->count > 0)
        submit(queue);
    while (queue->retired < queue->submitted)
        retire_oldest(queue);
    if (queue->status != TGEN_OK) {
        *mark = queue->failed;
        tgen_error_set(err, "%s", queue->error.message);
    }
    return queue->status;
}

const tgen_ranges *tgen_queue_suspects(const tgen_queue *queue) { return &queue->suspects; }
