/* RoPE's host arithmetic against mpmath at 60 digits, and the reader of config.json. */
#include "base/size.h"
#include "compile/double_double.h"
#include "compile/rope_frequencies.h"
#include "recipe/rope/config.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <string.h>

#include <cmocka.h>

typedef struct {
    double x;
    tgen_dd expected;
} answer;

static double distance(tgen_dd a, tgen_dd b) { return fabs(tgen_dd_sub(a, b).hi); }

static void exp_meets_its_bound(void **state) {
    (void)state;
    static const answer answers[] = {{1, {0x1.5bf0a8b145769p+1, 0x1.4d57ee2b1013ap-53}},
                                     {-0.34, {0x1.6c6d28e50ebb5p-1, 0x1.9cda42dfb7e66p-55}},
                                     {1e-09, {0x1.000000044b830p+0, -0x1.7b444af5c26a7p-54}},
                                     {-9.25, {0x1.931f19c066a3cp-14, -0x1.625eb3a746618p-70}},
                                     {-41.5, {0x1.17c80438be74ep-60, -0x1.6de08395357f1p-114}},
                                     {300.125, {0x1.fc0ed35ef0037p+432, -0x1.78e33f55279a5p+378}}};
    for (const answer *a = answers; a < answers + TGEN_COUNT_OF(answers); a++)
        assert_true(distance(tgen_dd_exp(tgen_dd_of(a->x)), a->expected) <
                    1e-31 * (1 + fabs(a->x)) * a->expected.hi);
    assert_true(tgen_dd_exp(tgen_dd_of(-1e9)).hi == 0);
    assert_true(isinf(tgen_dd_exp(tgen_dd_of(1e9)).hi));
    assert_true(isnan(tgen_dd_exp(tgen_dd_of(NAN)).hi));
}

static void log_meets_its_bound(void **state) {
    (void)state;
    static const answer answers[] = {{2, {0x1.62e42fefa39efp-1, 0x1.abc9e3b39803fp-56}},
                                     {0.6999, {-0x1.6d61a5f86cfc8p-2, 0x1.119554f69c9adp-56}},
                                     {1.3999, {0x1.587973e7dbe13p-2, -0x1.53edbd53d3916p-56}},
                                     {10000, {0x1.26bb1bbb55516p+3, -0x1.f48ad494ea3e9p-51}},
                                     {1e-300, {-0x1.5963447f87fb5p+9, -0x1.aa670d35324e6p-46}},
                                     {1.0000001, {0x1.ad7f2847b6492p-24, 0x1.d7f4a57fcf3ddp-80}}};
    for (const answer *a = answers; a < answers + TGEN_COUNT_OF(answers); a++)
        assert_true(distance(tgen_dd_log(tgen_dd_of(a->x)), a->expected) <
                    1e-31 * (1 + fabs(a->expected.hi)));
    assert_true(tgen_dd_log(tgen_dd_of(1)).hi == 0);
    assert_true(isnan(tgen_dd_log(tgen_dd_of(0)).hi));
}

static void whole_numbers_see_the_low_part(void **state) {
    (void)state;
    assert_true(tgen_dd_floor((tgen_dd){3, -1e-20}).hi == 2);
    assert_true(tgen_dd_ceil((tgen_dd){3, 1e-20}).hi == 4);
    assert_true(tgen_dd_floor(tgen_dd_of(-2.5)).hi == -3);
    assert_true(distance(tgen_dd_of_count(UINT64_MAX), tgen_dd_of(0x1p64)) == 1);
}

static void frequencies_hold_thirty_digits(void **state) {
    (void)state;
    static const answer answers[] = {{0, {0x1.45f306dc9c883p-3, -0x1.6b01ec5417056p-57}},
                                     {1, {0x1.eff73046d02c3p-4, -0x1.186105949f718p-59}},
                                     {17, {0x1.8febeceb40f3cp-10, 0x1.927d01ceb9b96p-67}},
                                     {47, {0x1.c13d78cd7dafcp-22, -0x1.046ae3acbe0edp-76}}};
    json_t *keys = json_pack("{si}", "base", 500000);
    tgen_params dist;
    double turns[96];
    tgen_params_open(&dist, keys, NULL);
    assert_true(tgen_rope_frequencies(&dist, 96, 1, turns) == 1);
    assert_int_equal(tgen_params_close(&dist), TGEN_OK);
    json_decref(keys);
    for (const answer *a = answers; a < answers + TGEN_COUNT_OF(answers); a++) {
        const double *got = &turns[2 * (size_t)a->x];
        assert_true(distance((tgen_dd){got[0], got[1]}, a->expected) < 2e-30 * a->expected.hi);
    }
}

static void check_model(json_t *model) {
    const char *layer = json_string_value(json_object_get(model, "layer_type"));
    char *text = json_dumps(json_object_get(model, "config"), 0);
    tgen_rope_config config;
    tgen_error err;
    if (tgen_rope_config_parse(&config, text, strlen(text), layer, &err) != TGEN_OK)
        fail_msg("%s: %s", text, err.message);
    assert_int_equal(config.rotary_dim, json_integer_value(json_object_get(model, "rotary_dim")));
    assert_true(
        json_equal(json_object_get(config.keys, "type"), json_object_get(model, "rope_type")));

    tgen_params dist;
    double turns[TGEN_MAX_ROTARY_DIM];
    uint64_t length = (uint64_t)json_integer_value(json_object_get(model, "seq_len"));
    tgen_params_open(&dist, config.keys, &err);
    double factor = tgen_rope_frequencies(&dist, config.rotary_dim, length, turns);
    assert_int_equal(tgen_params_close(&dist), TGEN_OK);
    assert_true(fabs(factor - json_number_value(json_object_get(model, "attention_factor"))) <
                1e-15);

    size_t k = 0;
    json_t *column = NULL;
    json_array_foreach (json_object_get(model, "columns"), k, column) {
        double expected = json_number_value(json_array_get(json_object_get(model, "inv_freq"), k));
        double got = turns[2 * json_integer_value(column)] * TGEN_DD_TWO_PI.hi;
        assert_true(fabs(got - expected) <= 1e-15 * expected);
    }
    tgen_rope_config_free(&config);
    free(text);
}

static void models_have_their_frequencies(void **state) {
    (void)state;
    json_t *vectors = json_load_file(TGEN_SOURCE_DIR "/tests/vectors/rope.json", 0, NULL);
    json_t *cases = json_object_get(vectors, "cases");
    assert_int_equal(json_array_size(cases), 18);
    for (size_t k = 0; k < json_array_size(cases); k++)
        check_model(json_array_get(cases, k));
    json_decref(vectors);
}

static void a_cut_config_is_refused(void **state) {
    (void)state;
    static const char text[] = "\xef\xbb\xbf{\"head_dim\": 64, \"rope_theta\": 5e5}";
    tgen_rope_config config;
    for (size_t size = 0; size < strlen(text); size++) {
        assert_int_equal(tgen_rope_config_parse(&config, text, size, NULL, NULL), TGEN_BAD_REQUEST);
        assert_null(config.keys);
    }
    assert_int_equal(tgen_rope_config_parse(&config, text, strlen(text), NULL, NULL), TGEN_OK);
    assert_string_equal(json_string_value(config.note),
                        "rotary_dim=64, head_dim=64, partial_rotary_factor=1 (default), "
                        "base=500000, type=default");
    tgen_rope_config_free(&config);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(exp_meets_its_bound),
        cmocka_unit_test(log_meets_its_bound),
        cmocka_unit_test(whole_numbers_see_the_low_part),
        cmocka_unit_test(frequencies_hold_thirty_digits),
        cmocka_unit_test(models_have_their_frequencies),
        cmocka_unit_test(a_cut_config_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
