#include "object/pe/pdb.h"

#include <glib/gstdio.h>
#include <json-c/json.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "object/llvm_tool.h"

#define ANSWER_SECONDS 60

struct Pdb {
    const PeFile *pe;
    GBytes *pe_bytes;
    GBytes *bytes; // a copy, since a build may replace the file at any time
    GArray *symbols;
    GStringChunk *strings;
    GPid symbolizer; // 0 until lines are wanted
    FILE *answers;
    char *problem;
};

// The tools take only paths, and find the PDB beside the program.
typedef struct {
    char *folder, *program, *pdb;
} Copies;

static void copies_clear(Copies *copies)
{
    char *paths[] = {copies->program, copies->pdb, copies->folder};
    for (size_t i = 0; i < G_N_ELEMENTS(paths); i++) {
        if (paths[i])
            (void)g_remove(paths[i]);
        g_free(paths[i]);
    }
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Copies, copies_clear)

static bool write_bytes(const char *path, GBytes *bytes, GError **error)
{
    return g_file_set_contents_full(path, g_bytes_get_data(bytes, NULL),
                                    (gssize)g_bytes_get_size(bytes), G_FILE_SET_CONTENTS_NONE, 0600,
                                    error);
}

static bool make_copies(const Pdb *pdb, Copies *copies, GError **error)
{
    if (!(copies->folder = g_dir_make_tmp("qprof-pdb-XXXXXX", error)))
        return false;
    copies->program = g_build_filename(copies->folder, ".program", NULL);
    copies->pdb = g_build_filename(copies->folder, pe_file_debug_name(pdb->pe), NULL);
    return write_bytes(copies->program, pdb->pe_bytes, error) &&
           write_bytes(copies->pdb, pdb->bytes, error);
}

// Ctrl-C ends a recording, and the tool is needed just then.
static void leave_terminal(void *unused)
{
    setsid();
}

static char *dump(const Pdb *pdb, const char *first_flag, const char *second_flag, GError **error)
{
    g_autofree char *tool = llvm_tool_find("pdbutil");
    g_auto(Copies) copies = {0};
    if (!tool)
        error_set(error, ERROR_FAILED, "llvm-pdbutil is not on PATH; install llvm");
    if (!tool || !make_copies(pdb, &copies, error))
        return NULL;
    const char *argv[] = {tool, "dump", "--summary", copies.pdb, first_flag, second_flag, NULL};
    g_autofree char *output = NULL;
    int status = 0;
    if (!g_spawn_sync(NULL, (char **)argv, NULL, G_SPAWN_STDERR_TO_DEV_NULL, leave_terminal, NULL,
                      &output, NULL, &status, error))
        return NULL;
    if (status != 0)
        error_set(error, ERROR_FAILED, "llvm-pdbutil finds it damaged; build it again");
    return status == 0 ? g_steal_pointer(&output) : NULL;
}

static bool address_in_section(const PeFile *pe, uint64_t section, uint64_t offset,
                               uint64_t *address)
{
    if (section - 1 >= pe->sections->len)
        return false;
    *address = pe->base + g_array_index(pe->sections, PeSection, section - 1).start + offset;
    return true;
}

static uint64_t number_after(const char *line, const char *key, unsigned base)
{
    const char *at = strstr(line, key);
    return at ? g_ascii_strtoull(at + strlen(key), NULL, base) : 0;
}

// A record's first line has its kind and its name, and the next one its place.
GArray *pdb_parse_symbols(const PeFile *pe, char *text)
{
    GArray *symbols = g_array_new(false, false, sizeof(RawSymbol));
    for (char *line; (line = strsep(&text, "\n")) && text;) {
        const char *kind = strstr(line, "| S_");
        char *name = strchr(line, '`');
        char *name_end = strrchr(line, '`');
        bool is_public = kind && g_str_has_prefix(kind, "| S_PUB32");
        bool is_local = kind && g_str_has_prefix(kind, "| S_LPROC32");
        if (name == name_end ||
            !(is_public || is_local || (kind && g_str_has_prefix(kind, "| S_GPROC32"))))
            continue;
        *name_end = '\0';
        const char *place = strstr(strsep(&text, "\n"), "addr = ");
        RawSymbol symbol = {.index = symbols->len,
                            .type = is_public ? STT_NOTYPE : STT_FUNC,
                            .binding = is_local ? STB_LOCAL : STB_GLOBAL};
        if (!place || !address_in_section(pe, number_after(place, "= ", 10),
                                          number_after(place, ":", 10), &symbol.address))
            continue;
        symbol.name = g_string_chunk_insert(pe->names, name + 1);
        symbol.size = (uint32_t)number_after(place, "code size = ", 10);
        g_array_append_val(symbols, symbol);
    }
    return symbols;
}

Pdb *pdb_open(const char *path, const PeFile *pe, GBytes *pe_bytes, GError **error)
{
    char *contents;
    gsize size;
    if (!g_file_get_contents(path, &contents, &size, error))
        return NULL;
    Pdb *pdb = g_new(Pdb, 1);
    *pdb = (Pdb){pe, pe_bytes, g_bytes_new_take(contents, size), NULL, g_string_chunk_new(4096)};
    g_autofree char *text = dump(pdb, "--symbols", "--publics", error);
    g_autofree char *identity = g_strconcat("GUID: ", pe->guid, NULL);
    if (text && strstr(text, identity)) {
        pdb->symbols = pdb_parse_symbols(pe, text);
        return pdb;
    }
    if (text)
        error_set(error, ERROR_USAGE,
                  "it is from another build; use the one that was linked with it");
    pdb_free(pdb);
    return NULL;
}

void pdb_free(Pdb *pdb)
{
    if (!pdb)
        return;
    if (pdb->answers)
        (void)fclose(pdb->answers);
    if (pdb->symbolizer) {
        kill(pdb->symbolizer, SIGKILL);
        waitpid(pdb->symbolizer, NULL, 0);
    }
    g_bytes_unref(pdb->bytes);
    g_clear_pointer(&pdb->symbols, g_array_unref);
    g_string_chunk_free(pdb->strings);
    g_free(pdb->problem);
    g_free(pdb);
}

void pdb_add_symbols(const Pdb *pdb, GArray *symbols)
{
    g_array_append_vals(symbols, pdb->symbols->data, pdb->symbols->len);
}

static const char *text_of(json_object *frame, const char *key, GStringChunk *strings)
{
    const char *text = json_object_get_string(json_object_object_get(frame, key));
    return text && *text ? g_string_chunk_insert_const(strings, text) : NULL;
}

uint32_t pdb_parse_frames(const char *json, GStringChunk *strings, SourceFrame *frames)
{
    json_object *answer = json_tokener_parse(json);
    json_object *chain = json_object_object_get(answer, "Symbol");
    size_t count =
        json_object_is_type(chain, json_type_array) ? json_object_array_length(chain) : 0;
    uint32_t depth = 0;
    for (size_t i = count - MIN(count, IMAGE_MAX_INLINE_DEPTH); i < count; i++) {
        json_object *frame = json_object_array_get_idx(chain, i);
        const char *function = text_of(frame, "FunctionName", strings);
        bool is_real = i + 1 == count;
        if (function || is_real)
            frames[depth++] =
                (SourceFrame){is_real ? NULL : function, text_of(frame, "FileName", strings),
                              json_object_get_int(json_object_object_get(frame, "Line"))};
    }
    json_object_put(answer);
    return depth;
}

static bool start_symbolizer(Pdb *pdb, Copies *copies, GError **error)
{
    g_autofree char *tool = llvm_tool_find("symbolizer");
    int ends[2];
    if (!tool)
        return error_set(error, ERROR_FAILED, "llvm-symbolizer is not on PATH; install llvm");
    if (!make_copies(pdb, copies, error))
        return false;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return error_set(error, ERROR_FAILED, "cannot make a socket: %s", g_strerror(errno));
    const char *argv[] = {tool, "--output-style=JSON", "--obj", copies->program, NULL};
    g_auto(GStrv) environment = g_environ_unsetenv(g_get_environ(), "LLVM_SYMBOLIZER_OPTS");
    bool started = g_spawn_async_with_fds(
        NULL, (char **)argv, environment, G_SPAWN_DO_NOT_REAP_CHILD | G_SPAWN_STDERR_TO_DEV_NULL,
        leave_terminal, NULL, &pdb->symbolizer, ends[1], ends[1], -1, error);
    close(ends[1]);
    struct timeval patience = {ANSWER_SECONDS};
    setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    pdb->answers = fdopen(ends[0], "r");
    return started;
}

uint32_t pdb_find_frames(Pdb *pdb, uint64_t address, SourceFrame *frames)
{
    // The tool has both files open once it has answered.
    g_auto(Copies) copies = {0};
    g_autoptr(GError) failure = NULL;
    if (!pdb->problem && !pdb->answers && !start_symbolizer(pdb, &copies, &failure))
        pdb->problem = g_strdup(failure->message);
    if (pdb->problem)
        return 0;
    g_autofree char *question = g_strdup_printf("0x%" G_GINT64_MODIFIER "x\n", address);
    g_autofree char *answer = NULL;
    if (send(fileno(pdb->answers), question, strlen(question), MSG_NOSIGNAL) > 0 &&
        getline(&answer, &(size_t){0}, pdb->answers) > 0)
        return pdb_parse_frames(answer, pdb->strings, frames);
    pdb->problem = g_strdup("llvm-symbolizer stopped answering; it must be of LLVM 13 or later");
    return 0;
}

// A heading names a section, and the lines under it have pairs of a line and an offset.
void pdb_list_lines(Pdb *pdb, GArray *addresses)
{
    g_autofree char *text = dump(pdb, "-l", NULL, NULL);
    g_autoptr(GRegex) parts = g_regex_new("^ +([0-9A-F]{4}):[0-9A-F]{8}-| [0-9]+ ([0-9A-F]{8})\\b",
                                          G_REGEX_MULTILINE | G_REGEX_RAW, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    uint64_t section = 0;
    for (g_regex_match(parts, text ? text : "", 0, &match); g_match_info_matches(match);
         g_match_info_next(match, NULL)) {
        bool is_heading = g_match_info_get_match_count(match) == 2;
        g_autofree char *digits = g_match_info_fetch(match, is_heading ? 1 : 2);
        uint64_t number = g_ascii_strtoull(digits, NULL, 16);
        uint64_t address;
        if (is_heading)
            section = number;
        else if (address_in_section(pdb->pe, section, number, &address))
            g_array_append_val(addresses, address);
    }
}

const char *pdb_problem(const Pdb *pdb)
{
    return pdb->problem;
}
