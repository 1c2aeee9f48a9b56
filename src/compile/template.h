/* Programs that are compiled once, and serve every file of a set that has their shape. */
#ifndef TGEN_COMPILE_TEMPLATE_H
#define TGEN_COMPILE_TEMPLATE_H

#include "compile/compile.h"

/* Puts `number` after the last '#' of every tensor's key. The first call makes the templates. */
tgen_status tgen_tensors_rekey(tgen_tensor *tensors, size_t count, uint64_t number,
                               tgen_error *err);

/* Must come before a tensor that was re-keyed is freed. */
void tgen_tensor_free_templates(tgen_tensor *tensor);

/* Gives the program of the array's stored bytes, if it has a template and memory suffices. */
bool tgen_template_copy(const tgen_array *array, struct tgen_program *program);

#endif
