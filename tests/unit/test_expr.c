// Expressions are compiled against a real file's DWARF and BTF, and run on its data.
#include <string.h>

#include "expr/systems.h"
#include "image_fixture.h"

#define OFFSET UINT64_C(0x7000000)

static const char source[] =
    "typedef const struct task task_t;\n"
    "struct task {\n"
    "    long before; int id; short negative; unsigned flag : 3;\n"
    "    union { char name[8]; long word; };\n"
    "    const char *title; task_t *next;\n"
    "};\n"
    "char title[] = \"a title\", control[] = \"a\\033b\", wordy[100] = {[0 ... 98] = 'w'};\n"
    "struct task tasks[3] = {\n"
    "    {1, 10, -2, 1, {\"first\"}, title, &tasks[1]},\n"
    "    {2, 20, 0, 0, {\"fills_it\"}, control, &tasks[2]},\n"
    "    {3, 30, 0, 0, {\"third\"}, wordy}};\n"
    "struct task *volatile current = tasks;\n"
    "int grid[2][3] = {{1, 2, 3}, {4, 5, 6}};\n"
    "void _start(void) {}\n";

static Image *open_built(const char *flags)
{
    fixture_write("tasks.c", source);
    // Of the two compilers, only gcc writes BTF for a CPU.
    fixture_run("gcc -O1 -nostdlib -static -no-pie -fno-pie %s tasks.c -o tasks", flags);
    fixture_open("tasks");
    return image_set_image(fixture_set, 0);
}

// The file's data, both where it was linked and OFFSET above, since its pointers are not relocated.
static bool read_data(Memory *memory, uint64_t address, void *buffer, size_t size)
{
    uint64_t start;
    size_t length;
    const uint8_t *bytes = image_section(image_set_image(fixture_set, 0), ".data", &start, &length);
    uint64_t at = address % OFFSET - start;
    memset(buffer, 0, size);
    if (at < length)
        memcpy(buffer, bytes + at, MIN(size, length - at));
    return at < length;
}

static TaskQuery compile(Image *image, const char *name, const char *id)
{
    TaskQuery query = {true, OFFSET};
    const char *system;
    GError *error = NULL;
    if (!systems_compile(image, arch_by_name("x86_64"), (TaskExpressions){name, id},
                         &query.programs, &system, &error))
        fail_msg("%s", error->message);
    return query;
}

// On vCPU 1, with rbx at 2, and gs_base at the first task.
static TaskAccount evaluate(Image *image, const char *name, const char *id, bool user)
{
    TaskQuery query = compile(image, name, id);
    const Arch *arch = arch_by_name("x86_64");
    CpuState state = {.kernel_pointer = fixture_symbol("tasks", "tasks"),
                      .mmu_known = true,
                      .isa = arch->isa,
                      .user = user};
    cpu_state_set(&state, REG_GENERAL + 3, 2);
    TaskAccount account;
    task_query_run(&query, arch, 1, &(Memory){read_data}, &state, &(TaskMemo){0}, &account);
    return account;
}

static void check_values(Image *image)
{
    static const char *const names[][2] = {
        {"current->name", "first"},
        {" ( * current ) . title ", "a title"},
        {"current->title + 2", "title"},
        {"tasks[$cpu].name", "fills_it"},
        {"(1 + current)->next->name", "third"},
        {"tasks[$rbx].name", "third"},
        {"((struct task *)$gs_base)->name", "first"},
        {"((task_t *)(($gs_base + 7) & ~7))->next[-1].name", "first"},
        {"tasks[7 + 1 >> 2 & 3].name", "third"},
        {"(char *)&tasks[2] + 2 * 8", "third"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++)
        assert_string_equal(evaluate(image, names[i][0], NULL, false).thread_name, names[i][1]);
    static const struct {
        const char *text;
        uint32_t value;
    } ids[] = {
        {"current->next->id", 20},
        {"current->id + current->negative", 8},
        {"(unsigned short)current->negative", 65534},
        {"(char)0x1ff + 3", 2},
        {"2 + 3 * 4 - 1", 13},
        {"*(int *)((long)current + 8)", 10},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(ids); i++)
        assert_int_equal(evaluate(image, NULL, ids[i].text, false).thread_id, ids[i].value);
}

static void test_values_by_dwarf(void **state)
{
    Image *image = open_built("-gdwarf-5");
    check_values(image);
    assert_int_equal(evaluate(image, NULL, "grid[1][2]", false).thread_id, 6);
    check_values(open_built("-gdwarf-2"));
}

static void test_values_by_btf(void **state)
{
    Image *image = open_built("-gbtf");
    assert_null(image_section(image, ".debug_info", &(uint64_t){0}, &(size_t){0}));
    check_values(image);
}

static void test_garbage_is_no_account(void **state)
{
    Image *image = open_built("-g");
    static const char *const garbage[][2] = {
        {"tasks[1].title", "tasks[1].id"},
        {"tasks[$rbx + 1].name"},
        {"(char *)16"},
        {"(char *)$rcx"},
        {"current->name", "current->negative"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(garbage); i++) {
        TaskAccount account = evaluate(image, garbage[i][0], garbage[i][1], false);
        assert_int_equal(account.kind, ACCOUNT_UNKNOWN);
        assert_true(!account.parts && !account.thread_id && !*account.thread_name);
    }
    assert_int_equal(evaluate(image, "tasks[2].next->name", NULL, false).kind, ACCOUNT_NO_TASK);
    assert_int_equal(evaluate(image, "tasks[2].next->name", NULL, true).kind, ACCOUNT_UNKNOWN);
    // A program may hold anything in a general register.
    assert_int_equal(evaluate(image, "tasks[$rbx].name", NULL, true).kind, ACCOUNT_UNKNOWN);
    TaskAccount wordy = evaluate(image, "tasks[2].title", NULL, true);
    assert_int_equal(strlen(wordy.thread_name), TASK_NAME_BYTES - 1);
    assert_true(g_str_has_suffix(wordy.thread_name, "www..."));
}

static void assert_refused(Image *image, const char *name, const char *id, const char *words)
{
    TaskPrograms programs;
    const char *system;
    g_autoptr(GError) error = NULL;
    assert_false(systems_compile(image, arch_by_name("x86_64"), (TaskExpressions){name, id},
                                 &programs, &system, &error));
    if (!strstr(error->message, words))
        fail_msg("no '%s' in: %s", words, error->message);
}

static void test_errors_say_what_there_is(void **state)
{
    Image *image = open_built("-g");
    static const char *const cases[][2] = {
        {"current->nmae", "--task-name: task has no member 'nmae'; it has before, id, negative, "
                          "flag, title, next, name, word"},
        {"current", "add a member, of which there are before, id"},
        {"current.name", "a pointer takes ->"},
        {"current->id", "a name must be an array of char"},
        {"currant->name", "tasks has no variable 'currant'"},
        {"((struct tusk *)$sp)->name", "tasks has no type 'tusk'"},
        {"(char *)$tp", "choose from $cpu, $gs_base"},
        {"tasks[1", "expected ']' at the end"},
        {"current->name name", "expected an operator before 'name'"},
        {"", "expected a variable"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        assert_refused(image, cases[i][0], NULL, cases[i][1]);
    assert_refused(image, NULL, "current->flag", "--task-id: 'flag' is a bit field");
    g_autofree char *deep = g_strnfill(100, '(');
    assert_refused(image, deep, NULL, "nests more than 32 deep");
    g_autoptr(GString) chain = g_string_new("current");
    for (unsigned i = 0; i < PROGRAM_MAX_STEPS; i++)
        g_string_append(chain, "->next");
    assert_refused(image, NULL, g_string_append(chain, "->id")->str, "more than 48 steps");
}

static void test_casts_serve_without_types(void **state)
{
    Image *image = open_built("-g0");
    assert_refused(image, "current->name", NULL, "does not tell the type of 'current'");
    assert_string_equal(evaluate(image, "*(char **)&current + 16", NULL, false).thread_name,
                        "first");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(test_values_by_dwarf),           FIXTURE_TEST(test_values_by_btf),
        FIXTURE_TEST(test_garbage_is_no_account),     FIXTURE_TEST(test_errors_say_what_there_is),
        FIXTURE_TEST(test_casts_serve_without_types),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
