/* Work on the names in a dataset's folder. All of it is agreed, and shared among the ranks. */
#ifndef TGEN_DATASET_FOLDER_H
#define TGEN_DATASET_FOLDER_H

#include "dataset/member.h"

/* Makes the set's folders. Refuses one that is a file or a link, which could lead elsewhere. */
tgen_status tgen_folder_prepare(const tgen_run *run, const char *folder, const tgen_fileset *files,
                                tgen_error *err);

/* TGEN_DATA_DIFFER unless the set's folders all exist. */
tgen_status tgen_folder_expect_folders(const tgen_run *run, const char *folder,
                                       const tgen_fileset *files, tgen_error *err);

/* TGEN_DATA_DIFFER unless the member's files are all there at their sizes. With `left`, it passes
 * those over, and makes any other again that is not. */
tgen_status tgen_folder_expect_files(tgen_member *member, const tgen_ranges *left, tgen_error *err);

/* Refuses if anything has a name that the set needs, but for the files of `old` (or NULL). With
 * `moving`, it also refuses folders that a rename could not reach. */
tgen_status tgen_folder_check_room(const tgen_run *run, const char *folder,
                                   const tgen_fileset *files, const tgen_fileset *old, bool moving,
                                   tgen_error *err);

/* Removes the set's files, the folders that this leaves empty, and last the manifest. */
tgen_status tgen_folder_clear(const tgen_run *run, const char *folder,
                              const tgen_manifest *manifest, tgen_error *err);

/* Moves a complete set to another folder, its manifest last. It finishes a move that was cut off.
 */
tgen_status tgen_folder_move(const tgen_run *run, const char *from, const char *to,
                             const tgen_fileset *files, tgen_error *err);

/* The two halves of giving the files of `old` the names that their numbers have in `files`. One
 * file's new name may be another's old one, so they all go to `shelter` first, under their numbers.
 * Each half can be repeated. Without renames the first removes them. */
tgen_status tgen_folder_shelter(const tgen_run *run, const char *folder, const char *shelter,
                                const tgen_fileset *old, const tgen_fileset *files,
                                tgen_error *err);
tgen_status tgen_folder_unshelter(const tgen_run *run, const char *folder, const char *shelter,
                                  const tgen_fileset *files, tgen_error *err);

#endif
