#include "settings/scan.h"

#include <stdio.h>
#include <string.h>

bool tgen_scan_fail(tgen_scan *scan, const char *why) {
    if (!tgen_scan_failed(scan))
        snprintf(scan->problem.text, sizeof scan->problem.text, "%s", why);
    return false;
}

bool tgen_scan_sees(tgen_scan *scan, char mark) {
    while (scan->at < scan->end && *scan->at && strchr(" \t\r\n", *scan->at))
        scan->at++;
    return !tgen_scan_failed(scan) && scan->at < scan->end && *scan->at == mark;
}

static bool accept(tgen_scan *scan, char mark) {
    bool found = tgen_scan_sees(scan, mark);
    scan->at += found;
    return found;
}

static bool expect(tgen_scan *scan, char mark) {
    char why[] = "'?' expected";
    why[1] = mark;
    return accept(scan, mark) || tgen_scan_fail(scan, why);
}

json_t *tgen_scan_value(tgen_scan *scan) {
    if (tgen_scan_failed(scan))
        return NULL;
    json_t *value = json_loadb(scan->at, (size_t)(scan->end - scan->at),
                               JSON_REJECT_DUPLICATES | JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK,
                               &scan->problem);
    if (value)
        scan->at += scan->problem.position;
    else
        tgen_scan_fail(scan, "out of memory");
    return value;
}

void tgen_scan_skip(tgen_scan *scan) {
    if (!tgen_scan_sees(scan, '{') && !tgen_scan_sees(scan, '[')) {
        json_decref(tgen_scan_value(scan));
        return;
    }
    size_t depth = 0;
    for (bool quoted = false, escaped = false; scan->at < scan->end;) {
        char next = *scan->at++;
        quoted ^= next == '"' && !escaped;
        escaped = quoted && !escaped && next == '\\';
        depth += !quoted && (next == '{' || next == '[');
        if (!quoted && (next == '}' || next == ']') && --depth == 0)
            return;
    }
    tgen_scan_fail(scan, "premature end of input");
}

static bool next_of(tgen_scan *scan, bool first, char open, char close) {
    if (first)
        return expect(scan, open) && !accept(scan, close);
    if (accept(scan, ','))
        return true;
    (void)expect(scan, close);
    return false;
}

bool tgen_scan_member(tgen_scan *scan, json_t **key) {
    bool more = next_of(scan, !*key, '{', '}');
    json_decref(*key);
    *key = more && (tgen_scan_sees(scan, '"') || expect(scan, '"')) ? tgen_scan_value(scan) : NULL;
    if (*key && expect(scan, ':'))
        return true;
    json_decref(*key);
    *key = NULL;
    return false;
}

bool tgen_scan_item(tgen_scan *scan, size_t index) { return next_of(scan, index == 0, '[', ']'); }

bool tgen_scan_finish(tgen_scan *scan) {
    (void)tgen_scan_sees(scan, '\0');
    return scan->at == scan->end ? !tgen_scan_failed(scan)
                                 : tgen_scan_fail(scan, "end of file expected");
}
