#include "base/text_decoder.h"

#include <errno.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define REPLACEMENT_CHARACTER 0xfffd
#define UTF16_UNIT_BYTES 2

struct TextDecoder {
    GString *held;
    bool past_mark;
    GIConv converter; // NULL if the bytes pass unchanged
};

static const struct {
    const char *bytes;
    const char *encoding; // NULL for UTF-8
} marks[] = {{"\xef\xbb\xbf"}, {"\xff\xfe", "UTF-16LE"}, {"\xfe\xff", "UTF-16BE"}};

TextDecoder *text_decoder_new(void)
{
    TextDecoder *decoder = g_new0(TextDecoder, 1);
    decoder->held = g_string_new(NULL);
    return decoder;
}

void text_decoder_free(TextDecoder *decoder)
{
    if (decoder->converter)
        g_iconv_close(decoder->converter);
    g_string_free(decoder->held, true);
    g_free(decoder);
}

// False while the bytes so far may be the start of a mark.
static bool take_mark(TextDecoder *decoder)
{
    GString *held = decoder->held;
    for (size_t i = 0; i < G_N_ELEMENTS(marks); i++) {
        size_t length = strlen(marks[i].bytes);
        if (memcmp(held->str, marks[i].bytes, MIN(length, held->len)) != 0)
            continue;
        if (held->len < length)
            return false;
        g_string_erase(held, 0, (gssize)length);
        GIConv converter = marks[i].encoding ? g_iconv_open("UTF-8", marks[i].encoding) : NULL;
        decoder->converter = (intptr_t)converter == -1 ? NULL : converter;
        break;
    }
    return true;
}

// Returns how many of the held bytes it has used.
static size_t convert(const TextDecoder *decoder, GString *text)
{
    char *from = decoder->held->str;
    gsize left = decoder->held->len;
    for (int failure = 0; left > 0 && failure != EINVAL;) {
        char block[4096];
        char *to = block;
        gsize room = sizeof block;
        failure = g_iconv(decoder->converter, &from, &left, &to, &room) == (gsize)-1 ? errno : 0;
        g_string_append_len(text, block, to - block);
        if (failure == EILSEQ) {
            g_string_append_unichar(text, REPLACEMENT_CHARACTER);
            from += UTF16_UNIT_BYTES;
            left -= UTF16_UNIT_BYTES;
        }
    }
    return decoder->held->len - left;
}

void text_decoder_feed(TextDecoder *decoder, const void *bytes, size_t size, GString *text)
{
    GString *held = g_string_append_len(decoder->held, bytes, (gssize)size);
    decoder->past_mark = decoder->past_mark || take_mark(decoder);
    if (decoder->converter) {
        g_string_erase(held, 0, (gssize)convert(decoder, text));
    } else if (decoder->past_mark) {
        g_string_append_len(text, held->str, (gssize)held->len);
        g_string_truncate(held, 0);
    }
}
