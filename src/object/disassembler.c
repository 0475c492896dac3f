#include "object/disassembler.h"

#include <errno.h>
#include <gelf.h>
#include <unistd.h>

#include "arch/isa_tools.h"
#include "base/text.h"
#include "object/llvm_tool.h"

#define SECTION_PREFIX ".span"
#define SECTION_HEADING "Disassembly of section " SECTION_PREFIX
#define MAX_SECTIONS 30000 // ELF numbers them in 16 bits

// Jobs of one encoding, a section each.
typedef struct {
    const IsaTools *encoding;
    Disassembly **jobs;
    size_t count;
} Batch;

static bool add_section(Elf *elf, GElf_Shdr header, const void *bytes)
{
    Elf_Scn *section = elf_newscn(elf);
    Elf_Data *data = elf_newdata(section);
    if (!data)
        return false;
    data->d_buf = (void *)bytes;
    data->d_size = header.sh_size;
    data->d_align = 1;
    return gelf_update_shdr(section, &header);
}

static uint64_t section_address(const Batch *batch, const Disassembly *job)
{
    return batch->encoding->word_bytes == 4 ? (uint32_t)job->address : job->address;
}

static bool fill_elf(Elf *elf, const Batch *batch)
{
    GElf_Ehdr header;
    int elf_class = batch->encoding->word_bytes == 4 ? ELFCLASS32 : ELFCLASS64;
    if (!gelf_newehdr(elf, elf_class) || !gelf_getehdr(elf, &header))
        return false;
    header.e_ident[EI_DATA] = ELFDATA2LSB;
    header.e_type = ET_EXEC;
    header.e_machine = batch->encoding->elf->number;
    header.e_version = EV_CURRENT;
    header.e_shstrndx = batch->count + 1;

    g_autoptr(GString) names = g_string_new_len("", 1);
    for (size_t i = 0; i < batch->count; i++) {
        GElf_Shdr code = {.sh_name = names->len,
                          .sh_type = SHT_PROGBITS,
                          .sh_flags = SHF_ALLOC | SHF_EXECINSTR,
                          .sh_addr = section_address(batch, batch->jobs[i]),
                          .sh_size = batch->jobs[i]->size};
        g_string_append_printf(names, SECTION_PREFIX "%zu", i);
        g_string_append_c(names, '\0');
        if (!add_section(elf, code, batch->jobs[i]->bytes))
            return false;
    }
    return add_section(elf, (GElf_Shdr){.sh_type = SHT_STRTAB, .sh_size = names->len},
                       names->str) &&
           gelf_update_ehdr(elf, &header) && elf_update(elf, ELF_C_WRITE) > 0;
}

static bool write_elf(int fd, const Batch *batch)
{
    elf_version(EV_CURRENT);
    Elf *elf = elf_begin(fd, ELF_C_WRITE, NULL);
    bool written = elf && fill_elf(elf, batch);
    elf_end(elf);
    return written;
}

// Aligns the operands, and drops what the tool says of our own section names.
static char *tidy(const char *raw)
{
    g_autoptr(GString) text = g_string_new(NULL);
    g_auto(GStrv) words = g_strsplit_set(raw, " \t\r", -1);
    for (char **word = words; *word; word++) {
        if (g_str_equal(*word, "@") && g_strcmp0(word[1], "imm") == 0)
            break;
        if (**word && !g_str_has_prefix(*word, "<" SECTION_PREFIX))
            g_string_append_printf(text, text->len ? "%s " : "%-7s ", *word);
    }
    return text_printable(g_strchomp(text->str));
}

static void line_clear(void *line)
{
    g_free(((DisassembledLine *)line)->text);
}

static void add_line(Disassembly *job, uint64_t position, const char *raw)
{
    GArray *lines = job->lines;
    DisassembledLine *last =
        lines->len ? &g_array_index(lines, DisassembledLine, lines->len - 1) : NULL;
    if (position >= job->size || (last && position <= last->position))
        return;
    // LLVM gives this prefix a line of its own.
    if (last && g_str_equal(last->text, "lock")) {
        g_autofree char *joined = g_strconcat("lock ", raw, NULL);
        g_free(last->text);
        last->text = tidy(joined);
        return;
    }
    DisassembledLine line = {position, tidy(raw)};
    g_array_append_val(lines, line);
}

// Returns whether the output held any instruction.
static bool parse_output(const Batch *batch, char *output)
{
    Disassembly *job = NULL;
    bool any = false;
    for (char *line = NULL; (line = strsep(&output, "\n"));) {
        if (g_str_has_prefix(line, SECTION_HEADING)) {
            uint64_t index = g_ascii_strtoull(line + strlen(SECTION_HEADING), NULL, 10);
            job = index < batch->count ? batch->jobs[index] : NULL;
            continue;
        }
        char *end = NULL;
        uint64_t address = g_ascii_strtoull(line, &end, 16);
        if (job && end != line && *end == ':') {
            add_line(job, address - section_address(batch, job), end + 1);
            any = true;
        }
    }
    return any;
}

// If the tool is there and fails, says so in `complaints`.
static bool try_tool(const char *tool, const char *const flags[2], const Batch *batch,
                     const char *path, GString *complaints)
{
    g_autofree char *program = g_find_program_in_path(tool);
    if (!program)
        return false;
    const char *argv[] = {program, "-d",     "-z",     "--no-show-raw-insn",
                          path,    flags[0], flags[1], NULL};
    g_auto(GStrv) environment = g_environ_setenv(g_get_environ(), "LC_ALL", "C", true);
    g_autofree char *output = NULL;
    g_autofree char *errors = NULL;
    g_autoptr(GError) failure = NULL;
    int status = 0;
    if (g_spawn_sync(NULL, (char **)argv, environment, G_SPAWN_DEFAULT, NULL, NULL, &output,
                     &errors, &status, &failure) &&
        g_spawn_check_wait_status(status, &failure) && parse_output(batch, output))
        return true;
    const char *cause = failure ? failure->message : "no output";
    if (errors && *g_strstrip(errors))
        cause = errors;
    g_string_append_printf(complaints, "%s%s failed: %.*s", complaints->len ? "; " : "", tool,
                           (int)strcspn(cause, "\n"), cause);
    return false;
}

static bool try_tools(const Batch *batch, const char *path, GError **error)
{
    const IsaTools *encoding = batch->encoding;
    g_autoptr(GString) complaints = g_string_new(NULL);
    if (try_tool("llvm-objdump", encoding->llvm_flags, batch, path, complaints))
        return true;
    for (int version = LLVM_NEWEST; version >= LLVM_OLDEST; version--) {
        g_autofree char *tool = g_strdup_printf("llvm-objdump-%d", version);
        if (try_tool(tool, encoding->llvm_flags, batch, path, complaints))
            return true;
    }
    const char *const gnu_flags[2] = {encoding->gnu_flag};
    for (size_t i = 0; i <= G_N_ELEMENTS(encoding->gnu_prefixes); i++) {
        g_autofree char *tool =
            g_strconcat(i ? encoding->gnu_prefixes[i - 1] : "", "objdump", NULL);
        if (try_tool(tool, gnu_flags, batch, path, complaints))
            return true;
    }
    return error_set(
        error, ERROR_FAILED,
        "cannot disassemble %s code (%s); install llvm, or binutils for that CPU", encoding->name,
        complaints->len ? complaints->str : "neither llvm-objdump nor objdump is on PATH");
}

static bool run_batch(const Batch *batch, GError **error)
{
    g_autofree char *path = NULL;
    int fd = g_file_open_tmp("qprof-code-XXXXXX", &path, NULL);
    bool done = fd >= 0 && write_elf(fd, batch);
    if (done)
        done = try_tools(batch, path, error);
    else
        error_set(error, ERROR_FAILED,
                  "cannot write the disassembler's input in %s: %s; set TMPDIR to another folder",
                  g_get_tmp_dir(), g_strerror(errno));
    if (fd >= 0) {
        unlink(path);
        close(fd);
    }
    return done;
}

bool disassembler_run(const GPtrArray *jobs, GError **error)
{
    for (Isa isa = 0; isa < ISA_COUNT; isa++) {
        g_autoptr(GPtrArray) alike = g_ptr_array_new();
        for (guint i = 0; i < jobs->len; i++) {
            Disassembly *job = jobs->pdata[i];
            if (job->isa != isa)
                continue;
            job->lines = g_array_new(false, false, sizeof(DisassembledLine));
            g_array_set_clear_func(job->lines, line_clear);
            g_ptr_array_add(alike, job);
        }
        for (guint first = 0; first < alike->len; first += MAX_SECTIONS) {
            Batch batch = {isa_tools(isa), (Disassembly **)alike->pdata + first,
                           MIN(alike->len - first, MAX_SECTIONS)};
            if (!run_batch(&batch, error))
                return false;
        }
    }
    return true;
}
