/* Numbers, sizes and expressions as people type them. */
#include "base/size.h"
#include "base/text.h"
#include "settings/expression.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

typedef struct {
    const char *text, *expected; /* NULL: refused */
} text_case;

static tgen_short_text show(tgen_number number) {
    return number.is_integer ? tgen_text_of_int(number.integer) : tgen_text_of_real(number.real);
}

static void expect(const text_case *c, const char *actual) {
    if (!c->expected != !actual || (actual && strcmp(actual, c->expected) != 0))
        fail_msg("'%s' gave %s", c->text, actual ? actual : "a refusal");
}

static void numbers(void **state) {
    (void)state;
    static const text_case cases[] = {{" 12\r\n", "12"},
                                      {"+7", "7"},
                                      {"1e6", "1000000"},
                                      {"1_000", "1000"},
                                      {"3.0", "3.0"},
                                      {"4Ki", "4096"},
                                      {"4 KiB", "4096"},
                                      {"2m", "2000000"},
                                      {"1.5G", "1500000000"},
                                      {"8Ei", "9223372036854775808"},
                                      {"0xff", "255"},
                                      {"0x1p-3", "0.125"},
                                      {"-0", "-0.0"},
                                      {"18446744073709551615", "18446744073709551615"},
                                      {"16Ei", "18446744073709551616"},
                                      {"18446744073709551617", "1.8446744073709552e+19"},
                                      {"-9223372036854775808", "-9223372036854775808"},
                                      {"1e-3", "0.001"},
                                      {"-.inf", "-inf"},
                                      {"NaN", "nan"},
                                      {"", NULL},
                                      {"1e", NULL},
                                      {"1,5", NULL},
                                      {"--1", NULL},
                                      {"1.2.3", NULL},
                                      {"4Kb4", NULL},
                                      {"1e999", NULL},
                                      {"1 000", NULL}};
    for (size_t i = 0; i < TGEN_COUNT_OF(cases); i++) {
        tgen_number number;
        expect(&cases[i], tgen_text_number(cases[i].text, &number) ? show(number).text : NULL);
    }
}

static void every_real_reads_back(void **state) {
    (void)state;
    uint64_t bits = 1;
    for (int i = 0; i < 20000; i++) {
        bits = bits * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
        double value;
        memcpy(&value, &bits, sizeof value);
        tgen_number number;
        assert_true(tgen_text_number(tgen_text_of_real(value).text, &number));
        assert_false(number.is_integer);
        assert_true(isnan(value) ? isnan(number.real) : number.real == value);
    }
}

static void expressions(void **state) {
    (void)state;
    static const text_case cases[] = {{"2 + 3*seq", "302"},
                                      {"(seq+15)//16", "7"},
                                      {"-7//2", "-4"},
                                      {"seq/4", "25"},
                                      {"seq/8", "12.5"},
                                      {"-(-seq)", "100"},
                                      {"10-3-2", "5"},
                                      {"4Ki*4Ki", "16777216"},
                                      {"4Gi*8Gi", NULL},
                                      {"1/0", NULL},
                                      {"1e308*10", NULL},
                                      {"sq", NULL},
                                      {"type+1", NULL},
                                      {"(1", NULL},
                                      {"1 2", NULL},
                                      {"2**3", NULL},
                                      {"(((((((((((((((((1)))))))))))))))))", NULL}};
    json_t *variables = json_pack("{si ss}", "seq", 100, "type", "bf16");
    for (size_t i = 0; i < TGEN_COUNT_OF(cases); i++) {
        tgen_number number;
        tgen_status status = tgen_expression_of_text(cases[i].text, variables, &number, NULL);
        expect(&cases[i], status == TGEN_OK ? show(number).text : NULL);
    }
    json_decref(variables);
}

static void sizes_are_shown_in_three_digits(void **state) {
    (void)state;
    assert_string_equal(tgen_text_of_size(1023).text, "1023 B");
    assert_string_equal(tgen_text_of_size(3 << 29).text, "1.50 GiB");
    assert_string_equal(tgen_text_of_size(UINT64_MAX).text, "16.0 EiB");
}

static void slips_get_the_nearest_name(void **state) {
    (void)state;
    static const char *const names[] = {"uniform", "normal", "lognormal", "int"};
    static const text_case cases[] = {
        {"nromal", "normal"}, {"UNIFROM", "uniform"}, {"logn", "lognormal"}, {"poisson", NULL}};
    for (size_t i = 0; i < TGEN_COUNT_OF(cases); i++)
        expect(&cases[i], tgen_text_nearest(cases[i].text, (const void *)names,
                                            TGEN_COUNT_OF(names), sizeof *names));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(numbers), cmocka_unit_test(every_real_reads_back),
        cmocka_unit_test(expressions), cmocka_unit_test(sizes_are_shown_in_three_digits),
        cmocka_unit_test(slips_get_the_nearest_name)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
