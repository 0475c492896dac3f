#include "channel/loss.h"

#include <glib.h>
#include <inttypes.h>

static const char *const causes[LOSS_COUNT] = {
    [LOSS_UNREADABLE] = "a vCPU could not be read",
    [LOSS_BEHIND] = "qprof fell behind the plugin; a lower -F helps",
    [LOSS_HIDDEN_REGISTERS] =
        "QEMU hides the registers of 32-bit code from a plugin; use --sampler gdb for that code",
    [LOSS_SHARED_THREAD] = "an added vCPU shares another's thread; use -accel tcg,thread=multi",
    [LOSS_BARE_CODE] = "QEMU had yet to translate the guest's code again for the plugin",
    [LOSS_NO_BLOCK] = "a vCPU neither halted nor ran any code for seconds",
    [LOSS_HOLDER_LATE] = "the host was too busy for qprof to hold a vCPU in time",
};

char *loss_warning(const uint64_t lost[LOSS_COUNT])
{
    g_autoptr(GString) text = g_string_new(NULL);
    for (Loss loss = 0; loss < LOSS_COUNT; loss++) {
        if (lost[loss])
            g_string_append_printf(text, "%s%" PRIu64 " samples were lost because %s",
                                   text->len ? "\n" : "", lost[loss], causes[loss]);
    }
    return text->len ? g_strdup(text->str) : NULL;
}
