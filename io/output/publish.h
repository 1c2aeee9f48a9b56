/* An output's names: the final one, the partial one, and the way from one to the other. All of this
 * is for one rank, and takes a file that is laid out. */
#ifndef TGEN_IO_OUTPUT_PUBLISH_H
#define TGEN_IO_OUTPUT_PUBLISH_H

#include "io/output/file.h"

/* Where the work goes: "PATH.partial", or the path itself where nothing shows until it is sealed.
 */
tgen_path tgen_output_partial(const char *path);

/* Refuses a missing or unwritable folder. */
tgen_status tgen_output_inspect_folder(const char *folder, const char *output, tgen_error *err);

/* Refuses that too, an existing output unless `replace`, and one that is never replaced: a device,
 * or a folder with files that we did not write. */
tgen_status tgen_output_inspect(const tgen_file *file, bool replace, tgen_error *err);

/* Finishes the publishing that a killed run had all but done, if there is any. */
tgen_status tgen_output_settle(const tgen_file *file, tgen_error *err);

/* Removes the partial output, whatever its recipe, if there is one. */
tgen_status tgen_output_discard(const tgen_file *file, tgen_error *err);

/* Once every rank has finished and rested. Gives the output its final name, durably. At no moment
 * does a record that says "complete" stand beside other data than its own. */
tgen_status tgen_output_publish(tgen_file *file, bool replace, tgen_error *err);

/* The part of that which a transport without TGEN_CAN_REWRITE needs. */
tgen_status tgen_output_seal(tgen_file *file, tgen_error *err);

#endif
