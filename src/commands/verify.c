/* Makes an output's data again from its recipe, compares every byte, and repairs if asked to. */
#include "cli/commands.h"
#include "commands/verify_foreign.h"
#include "dataset/dataset.h"
#include "run/compare.h"
#include "run/report.h"
#include "single/single.h"

#include <stdlib.h>

/* Agreed. */
static tgen_status check(const tgen_verify_kind *kind, tgen_target *target, bool *repaired,
                         tgen_error *err) {
    tgen_run *run = target->run;
    bool repairs = run->options->repair;
    tgen_status status = kind->open(target, err);
    tgen_run_expect(run, target->pieces, target->bytes);
    if (status == TGEN_OK)
        status = tgen_run_open_device(run, TGEN_MAX_READERS, err);
    if (status == TGEN_OK)
        status = kind->compare(target, repairs ? tgen_run_speaks(run) : run->rank == 0, err);
    if (status != TGEN_OK)
        return status;
    status = kind->trust_recipe ? kind->trust_recipe(target, err) : TGEN_OK;
    if (status != TGEN_OK) {
        tgen_error cause = *err;
        return tgen_damaged(err, "%s, so the recipe was altered or this device computes wrongly%s",
                            cause.message, repairs ? "; nothing was repaired" : "");
    }
    status = tgen_report_expect(run, target->digest, err);
    if (status != TGEN_OK)
        return status;
    status = kind->judge(target, err);
    if (status != TGEN_DATA_DIFFER || !repairs)
        return status;
    status = kind->repair(target, err);
    *repaired = status == TGEN_OK;
    return status;
}

/* Agreed. */
static tgen_status verify(const tgen_verify_kind *kind, tgen_target *target, tgen_error *err) {
    const tgen_run *run = target->run;
    bool repaired = false;
    tgen_status outcome = check(kind, target, &repaired, err);
    int straggler = outcome == TGEN_OK ? tgen_report_summary(target, "verified") : -1;
    if (!tgen_report_covers(run, outcome))
        return outcome;
    json_t *report;
    tgen_status status = tgen_report_create(run, outcome, target->rank_bytes, &report, err);
    if (status != TGEN_OK)
        return status;
    if (report) {
        tgen_report_add_target(report, target, straggler);
        kind->describe(target, report);
        json_object_set_new(report, "repaired", json_boolean(repaired));
        json_object_set_new(report, "repaired_bytes",
                            tgen_count_to_json(repaired ? target->repaired_bytes : 0));
    }
    return tgen_report_conclude(run, report, outcome, err);
}

tgen_status tgen_verify(tgen_run *run, tgen_error *err) {
    const char *path = run->options->path;
    if (run->options->force && !run->options->repair)
        return tgen_refuse(err, "verify takes --force only with --repair");
    if (tgen_transport_check(path, err) != TGEN_OK)
        return TGEN_BAD_REQUEST;
    const tgen_options *given = run->options;
    bool has_recipe = given->job || given->like || json_object_size(given->flags);
    if (!has_recipe && (given->rtol > 0 || given->atol > 0 || given->tensor || given->format ||
                        json_object_size(given->params)))
        return tgen_refuse(err, "--rtol, --atol, --tensor, --format and --set need a recipe: give "
                                "--job, or --dims and the other flags");
    const tgen_verify_kind *kind = has_recipe                      ? &tgen_foreign_verify
                                   : tgen_dataset_found(run, path) ? &tgen_dataset_verify
                                                                   : &tgen_single_verify;
    tgen_target *target = calloc(1, kind->size);
    tgen_status status = tgen_agree(run->comm, target ? TGEN_OK : tgen_no_memory(err), err);
    if (status == TGEN_OK) {
        *target = (tgen_target){.run = run, .path = path};
        status = verify(kind, target, err);
        kind->release(target);
    }
    free(target);
    return status;
}
