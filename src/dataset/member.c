#include "dataset/member.h"

#include "io/output/publish.h"
#include "io/transport/posix.h"
#include "library/context.h"
#include "recipe/names.h"
#include "run/route.h"
#include "run/write.h"

#include <inttypes.h>
#include <stdlib.h>

enum { SMALL_FILE = 1 << 20 };

tgen_status tgen_member_check_options(const tgen_options *options, tgen_error *err) {
    if (options->grid.ndim || options->aggregate == TGEN_ON || options->collective == TGEN_ON)
        return tgen_refuse(err, "%s is for one file that all ranks share, and not for a set",
                           options->grid.ndim              ? "--grid"
                           : options->aggregate == TGEN_ON ? "--aggregate"
                                                           : "--collective");
    return TGEN_OK;
}

tgen_file_path tgen_member_name(const tgen_fileset *files, uint64_t number, int part) {
    return part ? tgen_fileset_companion(files, number, part - 1)
                : tgen_fileset_path(files, number);
}

static int part_count(const tgen_member *member) {
    return 1 + tgen_fileset_companion_count(member->files);
}

static void name_parts(tgen_member *member, const char *suffix) {
    const char *folder = member->folder ? member->folder : ".";
    for (int part = 0; part < part_count(member); part++) {
        char *end = stpcpy(member->paths[part].text, folder);
        end = stpcpy(end, end[-1] == '/' ? "" : "/");
        stpcpy(stpcpy(end, tgen_member_name(member->files, member->number, part).text), suffix);
        member->part_paths[part] = member->paths[part].text;
    }
}

static void put_file_away(tgen_member *member) {
    json_t *hints = json_incref(member->file.hints_taken);
    tgen_file_close(&member->file);
    member->file.hints_taken = hints;
}

tgen_status tgen_member_seek(tgen_member *member, uint64_t number, tgen_error *err) {
    tgen_file *file = &member->file;
    tgen_output *output = &member->output;
    const tgen_recipe *before = file->layout.part_count ? output->source : NULL;
    tgen_status status = tgen_fileset_seek(member->cursor, number, &output->source, err);
    bool keeps_layout = status == TGEN_OK && output->source == before && !output->format->library &&
                        !tgen_sizes_are_drawn(member->files) && !member->used_file;
    if (!keeps_layout)
        put_file_away(member);
    member->used_file = false;
    file->mode = TGEN_READ;
    member->number = number;
    member->digest = 0;
    name_parts(member, "");
    file->comm = member->comm;
    file->route = member->route;
    if (status == TGEN_OK && !keeps_layout) {
        output->arrays = output->source->arrays;
        output->array_count = output->source->array_count;
        status = tgen_file_lay_out(file, output, err);
    }
    if (status == TGEN_OK && !member->sums.digests &&
        !tgen_sums_create(&member->sums, output->array_count))
        status = tgen_no_memory(err);
    return tgen_agree(member->comm, status, err);
}

tgen_status tgen_member_open(tgen_member *member, const tgen_run *run,
                             const tgen_manifest *manifest, const char *folder, tgen_error *err) {
    const tgen_fileset *files = manifest->recipe->files;
    *member = (tgen_member){run,
                            files,
                            folder,
                            {.path = member->paths[0].text, .storage = manifest->layout},
                            tgen_route_plain(run, folder ? folder : "."),
                            MPI_COMM_SELF,
                            .cursor = tgen_fileset_cursor_create(files)};
    member->route.across_nodes = false;
    member->file = (tgen_file){.path = member->paths[0].text, .part_paths = member->part_paths};
    member->tensor_count = json_object_size(json_object_get(manifest->recipe->resolved, "tensors"));
    member->tallies = calloc(member->tensor_count, sizeof *member->tallies);
    tgen_status status =
        member->cursor && member->tallies
            ? tgen_format_choose(tgen_fileset_format(files), NULL, &member->output.format, err)
            : tgen_no_memory(err);
    if (status == TGEN_OK)
        status = tgen_member_seek(member, 0, err);
    if (status == TGEN_OK && !run->options->path)
        status = tgen_route_choose_writes(run, &member->file, 1, true, err);
    member->route = member->file.route;
    member->route.by_blocks = member->route.collective = manifest->layout.deflate;
    return status;
}

void tgen_member_close(tgen_member *member) {
    if (!member->run)
        return;
    tgen_file_close(&member->file);
    if (member->comm != MPI_COMM_SELF)
        MPI_Comm_free(&member->comm);
    tgen_fileset_cursor_free(member->cursor);
    tgen_renderer_free(member->renderer);
    free(member->outcome.terms);
    free(member->sums.digests);
    free(member->tallies);
    tgen_queue_free(member->queue);
}

tgen_range tgen_member_join(tgen_member *member, const tgen_deal *deal) {
    const tgen_run *run = member->run;
    tgen_share share = tgen_share_of_rank(deal, run->rank);
    if (tgen_deal_groups(deal)) {
        MPI_Comm_split(run->io_comm, share.rank, run->rank, &member->comm);
        member->route.across_nodes = run->across_nodes;
    }
    return share.window;
}

static void clear_sums(tgen_member *member) {
    memset(member->sums.digests, 0, 2 * member->output.array_count * sizeof *member->sums.digests);
}

/* An array counts under the name "NAME#NUMBER", so the set's digest does not depend on paths. */
static void tally(tgen_member *member, uint64_t own_bytes) {
    const tgen_recipe *recipe = member->output.source;
    bool counts = tgen_rank(member->comm) == 0;
    member->bytes += own_bytes;
    for (size_t i = 0; counts && i < recipe->array_count; i++) {
        char name[2 * TGEN_MAX_NAME];
        const tgen_array *array = recipe->arrays[i];
        snprintf(name, sizeof name, "%s#%" PRIu64, array->name, member->number);
        uint64_t term = tgen_digest_named(name, member->sums.digests[i]);
        tgen_tally *own = &member->tallies[array->tensor - recipe->tensors];
        own->bytes += array->bytes;
        own->digest += term;
        member->digest += term;
    }
}

tgen_status tgen_member_digest(void *self, tgen_error *err) {
    tgen_member *member = self;
    tgen_work work = tgen_work_of_arrays(member->output.arrays, member->output.array_count,
                                         tgen_ranks(member->comm));
    tgen_task task = {.work = &work, .comm = member->comm, .sums = member->sums};
    clear_sums(member);
    tgen_status status = tgen_pipeline_run(member->run, &task, err);
    if (status == TGEN_OK)
        tally(member, task.bytes);
    return status;
}

/* With hints MPI-IO has to create the file, and --direct on spares none. */
static bool is_small(const tgen_member *member) {
    const tgen_options *options = member->run->options;
    uint64_t most = member->route.transport->unit ? member->route.transport->unit(0) : SMALL_FILE;
    return member->comm == MPI_COMM_SELF && member->output.source->bytes <= most &&
           (member->output.format->library ||
            member->file.size <= 4 * most) && /* with its indexes */
           !member->route.by_blocks &&
           !options->hints.count && options->direct != TGEN_ON &&
           member->output.storage.align <= SMALL_FILE;
}

static tgen_status render_all(tgen_member *member, const uint64_t *crcs, void *out,
                              tgen_error *err) {
    tgen_status status = tgen_renderer_start(member->renderer, &member->file.layout, crcs, err);
    return status == TGEN_OK ? tgen_render(member->renderer, (tgen_range){0, member->file.size},
                                           out, &member->outcome, err)
                             : status;
}

/* Makes all the bytes of a small file, and its sums. */
static tgen_status make_in_memory(tgen_member *member, void *out, tgen_error *err) {
    double began = tgen_seconds();
    tgen_status status = render_all(member, NULL, out, err);
    clear_sums(member);
    for (size_t i = 0; status == TGEN_OK && i < member->outcome.term_count; i++) {
        const tgen_term *term = &member->outcome.terms[i];
        member->sums.digests[term->array] += term->digest;
        member->sums.crcs[term->array] ^= term->crc;
    }
    if (status == TGEN_OK && !tgen_range_is_empty(member->outcome.late))
        status = render_all(member, member->sums.crcs, out, err);
    member->run->times->generating += tgen_seconds() - began;
    return status;
}

static tgen_status queue_file(tgen_member *member, bool writes, tgen_error *err) {
    if (!member->queue)
        member->queue = tgen_queue_create(member->run, &member->route, member->folder, writes);
    if (!member->renderer)
        member->renderer = tgen_renderer_create(member->run->context, 1);
    unsigned char *room = NULL;
    tgen_status status = member->queue && member->renderer ? tgen_file_imagine(&member->file, err)
                                                           : tgen_no_memory(err);
    if (status == TGEN_OK)
        status = tgen_queue_reserve(member->queue, &member->file, &room, err);
    if (status == TGEN_OK)
        status = make_in_memory(member, room, err);
    if (status != TGEN_OK)
        return status;
    tgen_queue_add(member->queue, &member->file,
                   (tgen_mark){member->number, member->mark.weight, member->mark.digest});
    tally(member, member->output.source->bytes);
    return TGEN_OK;
}

/* Another version of a library may have laid the same arrays out otherwise. */
bool tgen_member_can_queue(const tgen_member *member) {
    return is_small(member) && !member->output.format->library;
}

tgen_status tgen_member_queue(tgen_member *member, tgen_error *err) {
    return queue_file(member, false, err);
}

tgen_status tgen_member_drain(tgen_member *member, tgen_error *err) {
    return member->queue ? tgen_queue_drain(member->queue, &member->mark, err) : TGEN_OK;
}

/* For one rank. Gives the parts their names or, after a failure, removes them. */
static tgen_status publish(tgen_member *member, tgen_status status, tgen_error *err) {
    if (!(member->route.transport->can & TGEN_CAN_RENAME)) {
        status = status == TGEN_OK ? tgen_output_seal(&member->file, err) : status;
        if (status != TGEN_OK)
            (void)tgen_output_discard(&member->file, NULL);
        return status;
    }
    for (int part = 0; part < part_count(member); part++) {
        const char *partial = member->part_paths[part];
        if (status == TGEN_OK)
            status = tgen_path_move(
                partial,
                tgen_path_of("%.*s", (int)(strlen(partial) - strlen(TGEN_PARTIAL)), partial).text,
                err);
        if (status != TGEN_OK)
            (void)tgen_path_remove(partial, NULL);
    }
    return status;
}

tgen_status tgen_member_write(void *self, tgen_error *err) {
    tgen_member *member = self;
    if (is_small(member))
        return queue_file(member, true, err);
    tgen_file *file = &member->file;
    tgen_work work = {0};
    tgen_writing writing = {member->run,  file,
                            member->comm, &work,
                            member->sums, .defers_sync = tgen_ranks(member->comm) == 1};
    clear_sums(member);
    member->used_file = true;
    name_parts(member, member->route.transport->can & TGEN_CAN_RENAME ? TGEN_PARTIAL : "");
    tgen_status status = tgen_file_create(file, err);
    if (status == TGEN_OK)
        status = tgen_agree(
            member->comm, tgen_work_of_file(&work, file, tgen_ranks(member->comm), NULL, err), err);
    if (status == TGEN_OK)
        status = tgen_write(&writing, err);
    tgen_work_free(&work);
    if (tgen_rank(member->comm) == 0)
        status = publish(member, status, err);
    if (status == TGEN_OK)
        tally(member, writing.bytes);
    return tgen_agree(member->comm, status, err);
}

static tgen_status look_at_parts(const tgen_member *member, tgen_error *err) {
    const tgen_layout *layout = &member->file.layout;
    for (int i = 0; i < part_count(member); i++) {
        const char *path = member->part_paths[i];
        tgen_entry entry;
        if (tgen_path_find(path, &entry, err) != TGEN_OK)
            return TGEN_SYSTEM_FAILED;
        if (entry.kind != TGEN_FILE)
            return tgen_damaged(err, "%s: %s", path,
                                entry.kind == TGEN_MISSING ? "missing" : "not a regular file");
        if ((size_t)i < layout->part_count && entry.size != layout->parts[i].size)
            return tgen_damaged(err, "%s: %s: it has %" PRIu64 " bytes and should have %" PRIu64,
                                path, entry.size < layout->parts[i].size ? "truncated" : "too long",
                                entry.size, layout->parts[i].size);
    }
    return TGEN_OK;
}

static tgen_status expect_parts(const tgen_member *member, tgen_status status, tgen_error *err) {
    if (status == TGEN_OK && tgen_rank(member->comm) == 0)
        status = look_at_parts(member, err);
    return tgen_agree(member->comm, status, err);
}

/* A bare file has only its size to tell this by. */
static bool fits_variant(tgen_member *member) {
    tgen_error cause;
    member->file.record.is_variant = true;
    tgen_status status = tgen_file_lay_out(&member->file, &member->output, &cause);
    return expect_parts(member, status, &cause) == TGEN_OK;
}

tgen_status tgen_member_expect(tgen_member *member, tgen_error *err) {
    member->used_file = true;
    tgen_status status = expect_parts(member, TGEN_OK, err);
    if (status == TGEN_DATA_DIFFER && member->output.format->has_variant && fits_variant(member))
        return TGEN_OK;
    return status == TGEN_OK && member->output.format->library
               ? tgen_file_attach(&member->file, TGEN_READ, err)
               : status;
}

tgen_status tgen_member_compare(tgen_member *member, tgen_comparison *comparison, tgen_error *err) {
    tgen_file *file = &member->file;
    comparison->sums = member->sums;
    clear_sums(member);
    tgen_status status = tgen_member_expect(member, err);
    file->route.by_blocks = file->layout.found.deflate;
    if (status == TGEN_OK)
        status = tgen_compare(comparison, NULL, NULL, err);
    if (status == TGEN_OK) {
        tally(member, comparison->bytes);
        return tgen_comparison_verdict(comparison, err);
    }
    tgen_error cause = *err;
    if (status == TGEN_DATA_DIFFER && (status = tgen_member_digest(member, err)) == TGEN_OK)
        return tgen_damaged(err, "%s", cause.message);
    return status;
}

/* Pages can be dropped only once they are clean. */
tgen_status tgen_member_sync(tgen_member *member, const tgen_ranges *numbers, tgen_range done,
                             tgen_error *err) {
    double began = tgen_seconds();
    tgen_status status = tgen_path_flush(member->folder, err);
    for (uint64_t number = done.begin; member->route.uncached && number < done.end; number++)
        for (int part = 0; part < part_count(member) && tgen_ranges_have(numbers, number); part++)
            tgen_posix_evict(
                tgen_path_in(member->folder, tgen_member_name(member->files, number, part).text)
                    .text);
    tgen_run_count_sync(member->run, began);
    return status;
}
