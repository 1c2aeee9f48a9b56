/* Work on the names in a dataset's folder. All of it is agreed, and shared among the ranks. */
#ifndef TGEN_DATASET_FOLDER_H
#define TGEN_DATASET_FOLDER_H

#include "dataset/share.h"
#include "run/run.h"

/* Makes the set's folders. Refuses one that is a file or a link, which could lead elsewhere. */
tgen_status tgen_folder_prepare(const tgen_run *run, const char *folder, const tgen_fileset *files,
                                tgen_error *err);

/* TGEN_DATA_DIFFER unless the set's folders all exist. */
tgen_status tgen_folder_expect_folders(const tgen_run *run, const char *folder,
                                       const tgen_fileset *files, tgen_error *err);

/* TGEN_DATA_DIFFER unless the set's files all exist, but for those that are `left` (or NULL). */
tgen_status tgen_folder_expect_files(const tgen_run *run, const char *folder,
                                     const tgen_fileset *files, const tgen_selection *left,
                                     tgen_error *err);

/* Refuses if anything has a name that the set needs, but for the files of `old` (or NULL). With
 * `moving`, it also refuses folders that tgen_folder_move could not reach. */
tgen_status tgen_folder_check_room(const tgen_run *run, const char *folder,
                                   const tgen_fileset *files, const tgen_fileset *old, bool moving,
                                   tgen_error *err);

/* Removes the set's files, the folders that this leaves empty, and last the manifest. */
tgen_status tgen_folder_clear(const tgen_run *run, const char *folder, const tgen_fileset *files,
                              tgen_error *err);

/* Moves a complete set to another folder, its manifest last. It finishes a move that was cut off.
 */
tgen_status tgen_folder_move(const tgen_run *run, const char *from, const char *to,
                             const tgen_fileset *files, tgen_error *err);

#endif
