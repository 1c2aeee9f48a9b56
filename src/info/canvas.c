#include "info/canvas.h"

#include <png.h>
#include <stdlib.h>
#include <string.h>

enum { DOT = 2, GLYPH_ROWS = 8, GLYPH_COLUMNS = 6, GLYPHS_A_STRIP = 12 };

/* ASCII from the space on. */
static const char *const font[][GLYPH_ROWS] = {
#include "info/font.inc"
};

tgen_canvas tgen_canvas_create(int width, int height) {
    size_t bytes = (size_t)width * (size_t)height * sizeof(tgen_colour);
    tgen_canvas canvas = {width, height, malloc(bytes)};
    if (canvas.pixels)
        memset(canvas.pixels, 0xff, bytes);
    return canvas;
}

void tgen_canvas_fill(tgen_canvas *canvas, int x, int y, int width, int height,
                      tgen_colour colour) {
    for (int row = y < 0 ? 0 : y; row < y + height && row < canvas->height; row++)
        for (int column = x < 0 ? 0 : x; column < x + width && column < canvas->width; column++)
            canvas->pixels[row * canvas->width + column] = colour;
}

static void draw_glyph(tgen_canvas *canvas, int x, int y, int glyph, tgen_colour colour) {
    const char *const *strip = font[glyph / GLYPHS_A_STRIP];
    for (int row = 0; row < GLYPH_ROWS; row++)
        for (int column = 0; column < GLYPH_COLUMNS; column++)
            if (strip[row][glyph % GLYPHS_A_STRIP * GLYPH_COLUMNS + column] == '#')
                tgen_canvas_fill(canvas, x + column * DOT, y + row * DOT, DOT, DOT, colour);
}

void tgen_canvas_text(tgen_canvas *canvas, int x, int y, const char *text, tgen_colour colour) {
    for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
        if ((*at & 0xc0) == 0x80) /* the rest of a UTF-8 character */
            continue;
        draw_glyph(canvas, x, y, (*at >= ' ' && *at <= '~' ? *at : '?') - ' ', colour);
        x += TGEN_GLYPH_WIDTH;
    }
}

tgen_status tgen_canvas_save(const tgen_canvas *canvas, const char *path, tgen_error *err) {
    png_image image = {.version = PNG_IMAGE_VERSION,
                       .width = (png_uint_32)canvas->width,
                       .height = (png_uint_32)canvas->height,
                       .format = PNG_FORMAT_RGB};
    if (!png_image_write_to_file(&image, path, 0, canvas->pixels, 0, NULL))
        return tgen_fail(err, "cannot write %s: %s", path, image.message);
    return TGEN_OK;
}
