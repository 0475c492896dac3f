// QEMU reads the plugin's API version before it calls anything, and refuses one outside the range
// that it supports. The ranges have no version in common, so it is worked out while loading.
#include <dlfcn.h>
#include <link.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

__attribute__((visibility("default"))) int qemu_plugin_version;

typedef struct {
    uintptr_t inside_qemu;
    long release; // 1101 for 11.1
} Search;

static bool holds(const struct dl_phdr_info *object, uintptr_t address)
{
    for (int i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        if (segment->p_type == PT_LOAD &&
            address - object->dlpi_addr - segment->p_vaddr < segment->p_memsz)
            return true;
    }
    return false;
}

static int find_release(struct dl_phdr_info *object, size_t size, void *data)
{
    static const char banner[] = "QEMU emulator version ";
    Search *search = data;
    if (!holds(object, search->inside_qemu))
        return 0;
    for (int i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        if (segment->p_type != PT_LOAD || (segment->p_flags & (PF_R | PF_W)) != PF_R)
            continue;
        char *found = memmem((const void *)(object->dlpi_addr + segment->p_vaddr),
                             segment->p_filesz, banner, strlen(banner));
        if (!found)
            continue;
        search->release = 100 * strtol(found + strlen(banner), &found, 10);
        search->release += *found == '.' ? strtol(found + 1, NULL, 10) : 0;
        break;
    }
    return 1;
}

// Up to 8.2 takes version 1; 9.0 to 11.0 take 2; 11.1 takes 7 alone. No call tells the last two
// apart, so QEMU's own --version text has to.
__attribute__((constructor)) static void choose_version(void)
{
    Search search = {(uintptr_t)dlsym(RTLD_DEFAULT, "qemu_plugin_scoreboard_new"), 0};
    if (search.inside_qemu && dlsym(RTLD_DEFAULT, "qemu_plugin_translate_vaddr"))
        dl_iterate_phdr(find_release, &search);
    qemu_plugin_version = !search.inside_qemu ? 1 : search.release < 1101 ? 2 : 7;
}
