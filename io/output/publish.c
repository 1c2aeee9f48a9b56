#include "io/output/publish.h"

#include "io/output/drafts.h"
#include "io/output/sidecar.h"
#include "io/transport/posix.h"

#include <sys/stat.h>
#include <unistd.h>

#define OLD TGEN_PARTIAL ".old" /* where a folder waits while it is being replaced */

static const char longest_suffix[] = TGEN_PARTIAL "." TGEN_SIDECAR "~";

tgen_path tgen_output_partial(const char *path) {
    return tgen_path_beside(path, tgen_path_can(path, TGEN_CAN_RENAME) ? TGEN_PARTIAL : "");
}

static tgen_path final_name(const tgen_file *file, const char *suffix) {
    return tgen_path_beside(file->layout.output.path, suffix);
}

static bool is_folder(const char *path) { return tgen_path_look(path).kind == TGEN_FOLDER; }

/* The parts that are renamed one by one, after the first. */
static size_t companion_end(const tgen_file *file) {
    return tgen_output_is_folder(&file->layout.output) ? 0 : file->layout.part_count;
}

static tgen_status remove_ours(const char *path, tgen_error *err) {
    return is_folder(path) ? tgen_sidecar_claim_folder(path, true, err)
                           : tgen_path_remove(path, err);
}

tgen_status tgen_output_inspect_folder(const char *folder, const char *output, tgen_error *err) {
    tgen_entry entry;
    if (!tgen_path_can(output, TGEN_IS_MOUNTED))
        return tgen_path_find(output, &entry, err);
    bool seen = tgen_path_find(folder, &entry, NULL) == TGEN_OK;
    if (seen && entry.kind == TGEN_MISSING)
        return tgen_refuse(err, "cannot write '%s': the folder '%s' does not exist", output,
                           folder);
    if (seen && entry.kind != TGEN_FOLDER)
        return tgen_refuse(err, "cannot write '%s': '%s' is not a folder", output, folder);
    if (access(folder, W_OK | X_OK) != 0)
        return tgen_refuse(err, "cannot write in the folder '%s': %s", folder, strerror(errno));
    return TGEN_OK;
}

static tgen_status check_name(const char *path, tgen_error *err) {
    tgen_path longest = tgen_path_beside(path, longest_suffix), name = tgen_path_beside(path, "");
    const char *slash = strrchr(longest.text, '/'), *own = strrchr(name.text, '/');
    if (!*longest.text || strlen(slash ? slash + 1 : longest.text) > NAME_MAX)
        return tgen_refuse(err, "the output's name is too long: with '%s' it must fit %d bytes",
                           longest_suffix, NAME_MAX);
    if (!tgen_path_stays_inside(own ? own + 1 : name.text))
        return tgen_refuse(err, "'%s' does not name a new file or folder", path);
    return TGEN_OK;
}

static tgen_status refuse_any(void *self, const char *name, tgen_entry_kind kind, tgen_error *err) {
    (void)self, (void)name, (void)kind, (void)err;
    return TGEN_BAD_REQUEST;
}

static bool is_mount_point(const char *path) {
    struct stat own, parent;
    return tgen_path_can(path, TGEN_IS_MOUNTED) && stat(path, &own) == 0 &&
           stat(tgen_path_parent(path).text, &parent) == 0 && own.st_dev != parent.st_dev;
}

static tgen_status inspect_final(const char *path, bool wants_folder, bool replace,
                                 tgen_error *err) {
    tgen_entry target;
    if (!tgen_path_exists(path))
        return TGEN_OK;
    if (tgen_path_find(path, &target, NULL) == TGEN_OK && target.kind == TGEN_DEVICE)
        return tgen_refuse(err, "'%s' is not a regular file: use -o - or --digest-only", path);
    tgen_status status = TGEN_OK;
    if (target.kind == TGEN_FOLDER) {
        if (!is_folder(path) || is_mount_point(path))
            return tgen_refuse(err, "'%s' is a link or mount point: name an output inside it",
                               path);
        bool empty = tgen_transport_of(path)->list(path, refuse_any, NULL, NULL) == TGEN_OK;
        if (empty && wants_folder)
            return TGEN_OK;
        status = empty ? TGEN_BAD_REQUEST : tgen_sidecar_claim_folder(path, false, err);
        if (status == TGEN_BAD_REQUEST && !wants_folder)
            return tgen_refuse(err, "'%s' is a folder: name a file inside it", path);
    }
    if (status == TGEN_OK && !replace)
        status = tgen_refuse(err, "'%s' exists: --force replaces it", path);
    return status;
}

/* Publishing replaces or removes what has this name in any format, as it would pass for the record.
 */
static tgen_status inspect_sidecar(const char *path, bool replace, tgen_error *err) {
    if (is_folder(path))
        return tgen_refuse(err, "the folder '%s' has the name of the output's record", path);
    if (!replace && tgen_path_exists(path) && !tgen_sidecar_is_ours(path))
        return tgen_refuse(err, "'%s' has the name of the output's record: --force replaces it",
                           path);
    return TGEN_OK;
}

tgen_status tgen_output_inspect(const tgen_file *file, bool replace, tgen_error *err) {
    const tgen_output *output = &file->layout.output;
    tgen_path path = final_name(file, "");
    tgen_status status = check_name(output->path, err);
    if (status == TGEN_OK)
        status = tgen_output_inspect_folder(tgen_path_parent(path.text).text, path.text, err);
    if (status == TGEN_OK)
        status = inspect_final(path.text, tgen_output_is_folder(output), replace, err);
    for (size_t i = 1; i < companion_end(file) && status == TGEN_OK; i++)
        status =
            inspect_final(final_name(file, file->layout.parts[i].suffix).text, false, replace, err);
    return status == TGEN_OK
               ? inspect_sidecar(tgen_sidecar_path(path.text, false).text, replace, err)
               : status;
}

static tgen_status flush_folder(const tgen_file *file, tgen_error *err) {
    return tgen_path_flush(tgen_path_parent(file->layout.output.path).text, err);
}

/* What is left to do once the first part, or the folder, has its name. */
static tgen_status move_the_rest(const tgen_file *file, const char *sidecar, tgen_error *err) {
    tgen_status status = flush_folder(file, err);
    for (size_t i = 1; sidecar && i < companion_end(file) && status == TGEN_OK; i++) {
        tgen_path partial = tgen_file_part_path(file, i);
        if (tgen_path_exists(partial.text))
            status = tgen_path_move(partial.text,
                                    final_name(file, file->layout.parts[i].suffix).text, err);
    }
    if (status == TGEN_OK && sidecar)
        status = tgen_path_move(sidecar, final_name(file, "." TGEN_SIDECAR).text, err);
    if (status == TGEN_OK)
        status = flush_folder(file, err);
    return status == TGEN_OK ? remove_ours(final_name(file, OLD).text, err) : status;
}

tgen_status tgen_output_settle(const tgen_file *file, tgen_error *err) {
    tgen_path path = final_name(file, ""), sidecar = tgen_sidecar_find(path.text, false);
    if (!tgen_path_can(path.text, TGEN_CAN_RENAME) || !tgen_path_exists(path.text))
        return TGEN_OK;
    if (strcmp(sidecar.text, tgen_sidecar_path(path.text, false).text) != 0)
        return move_the_rest(file, sidecar.text, err);
    if (is_folder(final_name(file, OLD).text))
        (void)remove_ours(final_name(file, OLD).text, NULL);
    return TGEN_OK;
}

/* The sidecar goes first: without its file, a complete one would pass for the final output's. */
tgen_status tgen_output_discard(const tgen_file *file, tgen_error *err) {
    const tgen_transport *transport = tgen_transport_of(file->path);
    tgen_status status = TGEN_OK;
    for (size_t i = 0;
         transport->abandon && i < tgen_max(file->layout.part_count, 1) && status == TGEN_OK; i++)
        status = transport->abandon(tgen_file_part_path(file, i).text, err);
    if (!(transport->can & TGEN_CAN_RENAME))
        return status;
    status = remove_ours(tgen_sidecar_path(file->path, false).text, err);
    if (status == TGEN_OK)
        status = tgen_path_remove(tgen_path_beside(file->path, "." TGEN_SIDECAR "~").text, err);
    for (size_t i = 1; i < companion_end(file) && status == TGEN_OK; i++)
        status = tgen_path_remove(tgen_file_part_path(file, i).text, err);
    return status == TGEN_OK ? remove_ours(file->path, err) : status;
}

/* No rename replaces a folder that has files, so the old output steps aside first. */
static tgen_status swap_in(const char *partial, const char *final, tgen_error *err) {
    tgen_path old = tgen_path_beside(final, OLD);
    bool step_aside = tgen_path_exists(final) && (is_folder(final) || is_folder(partial));
    tgen_status status = step_aside ? remove_ours(old.text, err) : TGEN_OK;
    if (status == TGEN_OK && step_aside)
        status = tgen_path_move(final, old.text, err);
    if (status != TGEN_OK)
        return status;
    status = tgen_path_move(partial, final, err);
    if (status != TGEN_OK && step_aside)
        (void)tgen_path_move(old.text, final, NULL);
    return status;
}

/* The parts appear one by one, under a record that says "unfinished". */
tgen_status tgen_output_seal(tgen_file *file, tgen_error *err) {
    bool has_sidecar = tgen_output_has_sidecar(&file->layout.output);
    file->record.complete = false;
    tgen_status status = has_sidecar ? tgen_sidecar_store(file, err) : TGEN_OK;
    file->record.complete = true;
    if (status == TGEN_OK)
        status = tgen_drafts_seal(file, err);
    return status == TGEN_OK && has_sidecar ? tgen_sidecar_store(file, err) : status;
}

tgen_status tgen_output_publish(tgen_file *file, bool replace, tgen_error *err) {
    const tgen_output *output = &file->layout.output;
    tgen_path path = final_name(file, ""), old_record = tgen_sidecar_path(path.text, false);
    tgen_status status = tgen_output_inspect(file, replace, err);
    if (status == TGEN_OK && tgen_path_exists(old_record.text))
        status = tgen_path_remove(old_record.text, err);
    if (status == TGEN_OK)
        status = flush_folder(file, err);
    if (!tgen_path_can(path.text, TGEN_CAN_RENAME)) {
        if (status == TGEN_OK && (is_folder(path.text) || tgen_output_is_folder(output)))
            status = remove_ours(path.text, err);
        return status == TGEN_OK ? tgen_output_seal(file, err) : status;
    }
    if (status == TGEN_OK)
        status = swap_in(file->path, path.text, err);
    bool is_beside = tgen_output_has_sidecar(output) && !tgen_output_is_folder(output);
    return status == TGEN_OK
               ? move_the_rest(file, is_beside ? tgen_sidecar_path(file->path, false).text : NULL,
                               err)
               : status;
}
