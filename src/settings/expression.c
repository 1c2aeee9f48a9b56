#include "settings/expression.h"

#include "settings/json.h"

#include <math.h>
#include <string.h>
#include <strings.h>

enum { MAX_DEPTH = 16, MAX_NAME = 63 };

typedef struct {
    const char *text, *at;
    const json_t *variables;
    int depth;
    tgen_error *err;
    const tgen_expression_listener
        *listener; /* if any, it gets the terms and nothing is computed */
} scanner;

static size_t name_length(const char *text) {
    if (*text >= '0' && *text <= '9')
        return 0;
    return strspn(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_");
}

bool tgen_expression_is_name(const char *text) {
    tgen_number number;
    size_t length = name_length(text);
    return length > 0 && length <= MAX_NAME && !text[length] && !tgen_text_number(text, &number);
}

static char peek(scanner *s) {
    s->at += strspn(s->at, " \t\r\n");
    return *s->at;
}

static tgen_status malformed(const scanner *s) {
    return tgen_refuse(s->err, "'%.80s' is not a number", s->text);
}

static tgen_status read_variable(scanner *s, tgen_number *number) {
    char name[MAX_NAME + 1] = "";
    size_t length = name_length(s->at);
    if (length == 0 || length > MAX_NAME)
        return malformed(s);
    memcpy(name, s->at, length);
    s->at += length;
    *number = (tgen_number){0};
    if (s->listener && s->listener->unknown(s->listener->self, name))
        return TGEN_OK;
    if (json_object_size(s->variables) == 0)
        return malformed(s);
    const json_t *value = json_object_get(s->variables, name);
    if (!value) {
        if (s->err)
            tgen_json_unknown_key(s->err, "param", name, s->variables);
        return TGEN_BAD_REQUEST;
    }
    if (!tgen_json_to_number(value, number))
        return tgen_refuse(s->err, "param %s is not a number, but '%.80s'", name,
                           json_is_string(value) ? json_string_value(value)
                                                 : tgen_json_kind(value));
    if (s->listener)
        s->listener->number(s->listener->self, *number, s->at - length, s->at);
    return TGEN_OK;
}

static tgen_status combine_integers(const scanner *s, char op, tgen_number *a, tgen_int b) {
    tgen_int result = 0;
    bool overflow = false;
    if (op == '+')
        result = a->integer + b;
    else if (op == '-')
        result = a->integer - b;
    else if (op == '*')
        overflow = __builtin_mul_overflow(a->integer, b, &result);
    else
        result = a->integer / b - (a->integer % b != 0 && (a->integer < 0) != (b < 0));
    if (overflow || !tgen_int_in_range(result))
        return tgen_refuse(s->err, "'%.80s' is too large for 64 bits", s->text);
    *a = (tgen_number){true, result, (double)result};
    return TGEN_OK;
}

/* `op` is one of + - * /, or 'f' for the division that rounds down. */
static tgen_status combine(const scanner *s, char op, tgen_number *a, tgen_number b) {
    if (s->listener) {
        s->listener->operation(s->listener->self, op);
        return TGEN_OK;
    }
    if ((op == '/' || op == 'f') && (b.is_integer ? b.integer == 0 : b.real == 0))
        return tgen_refuse(s->err, "'%.80s' divides by zero", s->text);
    if (a->is_integer && b.is_integer && (op != '/' || a->integer % b.integer == 0))
        return combine_integers(s, op, a, b.integer);
    switch (op) {
    case '+': a->real += b.real; break;
    case '-': a->real -= b.real; break;
    case '*': a->real *= b.real; break;
    case '/': a->real /= b.real; break;
    default: a->real = floor(a->real / b.real);
    }
    if (!isfinite(a->real)) /* the sign of a computed NaN differs between processors */
        return tgen_refuse(s->err, "'%.80s' is not finite", s->text);
    *a = (tgen_number){.real = a->real};
    return TGEN_OK;
}

static tgen_status read_sum(scanner *s, tgen_number *number);

static tgen_status read_factor(scanner *s, tgen_number *number);

/* A whole root of an integer is an integer. */
static tgen_status read_root(scanner *s, tgen_number *number) {
    if (s->listener)
        return tgen_refuse(s->err, "'%.80s' cannot have sqrt here; put it in a param", s->text);
    tgen_status status = read_factor(s, number);
    if (status != TGEN_OK)
        return status;
    if (!(number->real >= 0))
        return tgen_refuse(s->err, "'%.80s' takes the root of %g", s->text, number->real);
    double root = sqrt(number->real);
    tgen_int whole = number->is_integer ? (tgen_int)rint(root) : 0;
    *number = (tgen_number){number->is_integer && whole * whole == number->integer, whole, root};
    return TGEN_OK;
}

static tgen_status read_factor(scanner *s, tgen_number *number) {
    char first = peek(s);
    const char *end = tgen_text_scan_number(s->at, number);
    if (end) {
        if (s->listener)
            s->listener->number(s->listener->self, *number, s->at, end);
        s->at = end;
        return TGEN_OK;
    }
    if (strncasecmp(s->at, "sqrt", 4) == 0 && s->at[4 + strspn(s->at + 4, " ")] == '(') {
        s->at += 4;
        return read_root(s, number);
    }
    if (first != '(' && first != '-')
        return read_variable(s, number);
    if (++s->depth > MAX_DEPTH)
        return tgen_refuse(s->err, "'%.80s' is nested more than %d deep", s->text, MAX_DEPTH);
    s->at++;
    tgen_status status = first == '(' ? read_sum(s, number) : read_factor(s, number);
    s->depth--;
    if (status != TGEN_OK)
        return status;
    if (first == '-')
        return combine(s, s->listener ? 'n' : '*', number, (tgen_number){true, -1, -1});
    if (peek(s) != ')')
        return malformed(s);
    s->at++;
    return TGEN_OK;
}

static tgen_status read_product(scanner *s, tgen_number *number) {
    tgen_status status = read_factor(s, number);
    while (status == TGEN_OK && (peek(s) == '*' || peek(s) == '/')) {
        char op = *s->at++;
        if (op == '/' && *s->at == '/') {
            op = 'f';
            s->at++;
        }
        tgen_number operand;
        status = read_factor(s, &operand);
        if (status == TGEN_OK)
            status = combine(s, op, number, operand);
    }
    return status;
}

static tgen_status read_sum(scanner *s, tgen_number *number) {
    tgen_status status = read_product(s, number);
    while (status == TGEN_OK && (peek(s) == '+' || peek(s) == '-')) {
        char op = *s->at++;
        tgen_number operand;
        status = read_product(s, &operand);
        if (status == TGEN_OK)
            status = combine(s, op, number, operand);
    }
    return status;
}

tgen_status tgen_expression_of_text(const char *text, const json_t *variables, tgen_number *number,
                                    tgen_error *err) {
    scanner s = {.text = text, .at = text, .variables = variables, .err = err};
    tgen_status status = read_sum(&s, number);
    return status == TGEN_OK && peek(&s) ? malformed(&s) : status;
}

tgen_status tgen_expression_walk(const char *text, const json_t *variables,
                                 const tgen_expression_listener *listener, tgen_error *err) {
    scanner s = {
        .text = text, .at = text, .variables = variables, .err = err, .listener = listener};
    tgen_number unused;
    tgen_status status = read_sum(&s, &unused);
    return status == TGEN_OK && peek(&s) ? malformed(&s) : status;
}

tgen_status tgen_expression_evaluate(const json_t *value, const json_t *variables,
                                     tgen_number *number, tgen_error *err) {
    if (json_is_string(value))
        return tgen_expression_of_text(json_string_value(value), variables, number, err);
    if (!tgen_json_to_number(value, number))
        return tgen_refuse(err, "needs a number, not %s", tgen_json_kind(value));
    return TGEN_OK;
}

tgen_status tgen_expression_whole(const char *text, const json_t *variables, tgen_int min,
                                  tgen_int max, tgen_int *whole, tgen_error *err) {
    tgen_number number;
    tgen_status status = tgen_expression_of_text(text, variables, &number, err);
    if (status != TGEN_OK)
        return status;
    bool is_whole = tgen_number_whole(number, whole);
    if (is_whole && *whole >= min && *whole <= max)
        return TGEN_OK;
    tgen_short_text value = is_whole ? tgen_text_of_int(*whole) : tgen_text_of_real(number.real);
    bool literal = tgen_text_number(text, &number);
    return tgen_refuse(err, "needs a whole number from %s to %s, not %.80s%s%s",
                       tgen_text_of_int(min).text, tgen_text_of_int(max).text, text,
                       literal ? "" : " = ", literal ? "" : value.text);
}
