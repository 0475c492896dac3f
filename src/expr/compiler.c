// A parser by recursive descent, which emits steps as it goes.
// NOLINTBEGIN(misc-no-recursion): MAX_NESTING bounds it.
#include "expr/compiler.h"

#include <string.h>

#define MAX_NESTING 32

// What the steps so far leave on top of the stack.
typedef struct {
    Type type;
    unsigned pointers;    // that casts and `&` have put before the type
    bool in_memory;       // the stack has its address, and not yet its value
    const char *variable; // if it is a variable of unknown type, where the text names it
} Value;

typedef struct {
    const Scope *scope;
    const char *at;
    Program *program;
    unsigned depth; // of the program's stack
    unsigned nesting;
    bool too_long;
    GError **error;
} Compiler;

static const Value number = {{TYPE_INTEGER, .size = 8}};

static bool parse_expression(Compiler *compiler, Value *value);
static bool parse_unary(Compiler *compiler, Value *value);

static void emit(Compiler *compiler, Operation operation, uint64_t operand)
{
    Program *program = compiler->program;
    compiler->depth += (operation < OP_LOAD) - (operation > OP_SWAP);
    compiler->too_long |=
        program->count == PROGRAM_MAX_STEPS || compiler->depth > PROGRAM_MAX_DEPTH;
    if (!compiler->too_long)
        program->steps[program->count++] = (ProgramStep){operation, operand};
}

static void emit_with(Compiler *compiler, Operation operation, uint64_t constant)
{
    if (constant == (operation == OP_MULTIPLY) && operation != OP_AND)
        return;
    emit(compiler, OP_CONSTANT, constant);
    emit(compiler, operation, 0);
}

// Tokens

static bool accept(Compiler *compiler, const char *token)
{
    while (g_ascii_isspace(*compiler->at))
        compiler->at++;
    if (!g_str_has_prefix(compiler->at, token))
        return false;
    compiler->at += strlen(token);
    return true;
}

static bool fail_expecting(Compiler *compiler, const char *what)
{
    if (!*compiler->at)
        return error_set(compiler->error, ERROR_USAGE, "expected %s at the end", what);
    return error_set(compiler->error, ERROR_USAGE, "expected %s before '%s'", what, compiler->at);
}

static size_t name_length(const char *text)
{
    size_t length = 0;
    while (g_ascii_isalpha(text[length]) || text[length] == '_' ||
           (length && (g_ascii_isdigit(text[length]) || g_str_has_prefix(text + length, "::"))))
        length += text[length] == ':' ? 2 : 1;
    return length;
}

// NULL if no name comes next.
static char *accept_name(Compiler *compiler)
{
    accept(compiler, "");
    size_t length = name_length(compiler->at);
    compiler->at += length;
    return length ? g_strndup(compiler->at - length, length) : NULL;
}

static bool accept_word(Compiler *compiler, const char *word)
{
    accept(compiler, "");
    return name_length(compiler->at) == strlen(word) && accept(compiler, word);
}

// Types

static TypeKind kind_of(const Value *value)
{
    return value->pointers ? TYPE_POINTER : value->type.kind;
}

static Type describe(const Compiler *compiler, TypeId id)
{
    TypeSource *types = compiler->scope->types;
    return id ? types->describe(types, id) : (Type){TYPE_VOID};
}

static bool leads_elsewhere(const Value *value)
{
    return kind_of(value) == TYPE_POINTER || kind_of(value) == TYPE_ARRAY;
}

// Of a pointer or an array.
static Value target_of(const Compiler *compiler, const Value *value)
{
    if (value->pointers)
        return (Value){value->type, value->pointers - 1, true};
    return (Value){describe(compiler, value->type.target), 0, true};
}

// 0 if unknown.
static uint64_t size_of(const Compiler *compiler, Value value)
{
    uint64_t count = 1;
    for (unsigned i = 0; i < TYPE_MAX_NESTING && kind_of(&value) == TYPE_ARRAY; i++) {
        count *= value.type.count;
        value = target_of(compiler, &value);
    }
    TypeKind kind = kind_of(&value);
    return count * (kind == TYPE_POINTER ? compiler->scope->word_bytes
                    : kind == TYPE_VOID  ? 1
                                         : value.type.size);
}

static bool fail_on_kind(Compiler *compiler, const Value *value, const char *need)
{
    static const char *const kinds[] = {
        [TYPE_VOID] = "void",      [TYPE_INTEGER] = "an integer", [TYPE_POINTER] = "a pointer",
        [TYPE_ARRAY] = "an array", [TYPE_RECORD] = "a struct",    [TYPE_OTHER] = "of another type",
    };
    if (value->variable) {
        int length = (int)name_length(value->variable);
        return error_set(compiler->error, ERROR_USAGE,
                         "%s does not tell the type of '%.*s'; build it with -g, or cast the "
                         "address, as in *(char **)&%.*s",
                         compiler->scope->path, length, value->variable, length, value->variable);
    }
    return error_set(compiler->error, ERROR_USAGE, "%s, but this is %s", need,
                     kinds[kind_of(value)]);
}

// Leaves an integer or a pointer on the stack. An array stands for its address.
static bool load(Compiler *compiler, Value *value)
{
    TypeKind kind = kind_of(value);
    uint64_t size = value->type.size;
    if (!leads_elsewhere(value) && (kind != TYPE_INTEGER || size == 0 || size > 8))
        return fail_on_kind(compiler, value, "an integer or a pointer is needed");
    if (value->in_memory && kind == TYPE_POINTER)
        emit(compiler, OP_LOAD_POINTER, compiler->scope->word_bytes);
    if (value->in_memory && kind == TYPE_INTEGER) {
        emit(compiler, OP_LOAD, size);
        if (value->type.is_signed)
            emit(compiler, OP_EXTEND_SIGN, size);
    }
    value->in_memory = false;
    return true;
}

static bool load_integer(Compiler *compiler, Value *value, const char *need)
{
    return kind_of(value) == TYPE_INTEGER ? load(compiler, value)
                                          : fail_on_kind(compiler, value, need);
}

static bool dereference(Compiler *compiler, Value *value, const char *need)
{
    if (!leads_elsewhere(value))
        return fail_on_kind(compiler, value, need);
    load(compiler, value);
    *value = target_of(compiler, value);
    return true;
}

// Turns the count of elements on top of the stack into bytes.
static bool scale(Compiler *compiler, const Value *pointer)
{
    uint64_t size = size_of(compiler, target_of(compiler, pointer));
    emit_with(compiler, OP_MULTIPLY, size);
    return size ||
           error_set(compiler->error, ERROR_USAGE,
                     "%s does not tell the size of the elements; cast to (char *) and count bytes",
                     compiler->scope->path);
}

static void skip_qualifiers(Compiler *compiler)
{
    while (accept_word(compiler, "const") || accept_word(compiler, "volatile"))
        continue;
}

// C's own types need no debug information.
static bool accept_basic_type(Compiler *compiler, Type *type)
{
    if (accept_word(compiler, "void")) {
        *type = (Type){TYPE_VOID};
        return true;
    }
    *type = (Type){TYPE_INTEGER, .size = 4, .is_signed = true};
    unsigned longs = 0;
    for (bool any = false;; any = true) {
        if (accept_word(compiler, "unsigned"))
            type->is_signed = false;
        else if (accept_word(compiler, "char"))
            type->size = 1;
        else if (accept_word(compiler, "short"))
            type->size = 2;
        else if (accept_word(compiler, "long"))
            type->size = longs++ ? 8 : compiler->scope->word_bytes;
        else if (!accept_word(compiler, "int") && !accept_word(compiler, "signed"))
            return any;
    }
}

// After a `(`. Sets *found, and leaves the text alone unless a type comes next.
static bool parse_type(Compiler *compiler, Value *cast, bool *found)
{
    const Scope *scope = compiler->scope;
    const char *start = compiler->at;
    *cast = (Value){0};
    skip_qualifiers(compiler);
    *found = accept_basic_type(compiler, &cast->type);
    if (!*found) {
        bool is_tag = accept_word(compiler, "struct") || accept_word(compiler, "union") ||
                      accept_word(compiler, "class");
        g_autofree char *name = accept_name(compiler);
        if (is_tag && !name)
            return fail_expecting(compiler, "a name");
        bool may_be_type = name && scope->types && (is_tag || !scope_has_symbol(scope, name));
        TypeId id = may_be_type ? scope->types->find_type(scope->types, name, is_tag) : 0;
        if (!id && (is_tag || (name && accept(compiler, "*") &&
                               (accept(compiler, "*") || accept(compiler, ")")))))
            return error_set(compiler->error, ERROR_UNAVAILABLE, "%s has no type '%s'%s",
                             scope->path, name,
                             scope->types ? "" : ", nor any other; build it with -g");
        *found = id != 0;
        cast->type = describe(compiler, id);
    }
    if (!*found) {
        compiler->at = start;
        return true;
    }
    for (skip_qualifiers(compiler); accept(compiler, "*"); skip_qualifiers(compiler))
        cast->pointers++;
    return accept(compiler, ")") || fail_expecting(compiler, "')'");
}

// Expressions

static bool parse_primary(Compiler *compiler, Value *value)
{
    if (accept(compiler, "("))
        return parse_expression(compiler, value) &&
               (accept(compiler, ")") || fail_expecting(compiler, "')'"));
    *value = number;
    if (g_ascii_isdigit(*compiler->at)) {
        char *end;
        emit(compiler, OP_CONSTANT, g_ascii_strtoull(compiler->at, &end, 0));
        compiler->at = end + strspn(end, "uUlL");
        return true;
    }
    bool is_register = accept(compiler, "$");
    const char *start = compiler->at;
    g_autofree char *name = accept_name(compiler);
    if (!name)
        return fail_expecting(compiler, "a variable, a $register or a number");
    ProgramStep step;
    TypeId type = 0;
    if (is_register ? !scope_find_register(compiler->scope, name, &step, compiler->error)
                    : !scope_find_variable(compiler->scope, name, &step, &type, compiler->error))
        return false;
    emit(compiler, step.operation, step.operand);
    if (!is_register)
        *value = (Value){describe(compiler, type), 0, true, type ? NULL : start};
    return true;
}

static bool parse_member(Compiler *compiler, Value *value, const char *need)
{
    if (kind_of(value) != TYPE_RECORD)
        return fail_on_kind(compiler, value, need);
    g_autofree char *name = accept_name(compiler);
    TypeMember member;
    if (!name)
        return fail_expecting(compiler, "a member");
    if (!scope_find_member(compiler->scope, &value->type, name, &member, compiler->error))
        return false;
    emit_with(compiler, OP_ADD, member.offset);
    *value = (Value){describe(compiler, member.type), 0, true};
    return true;
}

static bool parse_index(Compiler *compiler, Value *value)
{
    Value array = *value;
    Value index;
    if (!dereference(compiler, value, "[] needs an array or a pointer") ||
        !parse_expression(compiler, &index) ||
        !load_integer(compiler, &index, "an index must be an integer"))
        return false;
    // An array of one is the old way to write one of any length.
    if (kind_of(&array) == TYPE_ARRAY && array.type.count > 1)
        emit(compiler, OP_CHECK_BELOW, array.type.count);
    if (!scale(compiler, &array))
        return false;
    emit(compiler, OP_ADD, 0);
    return accept(compiler, "]") || fail_expecting(compiler, "']'");
}

static bool parse_postfix(Compiler *compiler, Value *value)
{
    bool fine = parse_primary(compiler, value);
    while (fine) {
        if (accept(compiler, "->"))
            fine = dereference(compiler, value, "-> needs a pointer (a struct takes a dot)") &&
                   parse_member(compiler, value, "-> needs a struct to point to");
        else if (accept(compiler, "."))
            fine = parse_member(compiler, value, "a dot needs a struct (a pointer takes ->)");
        else if (accept(compiler, "["))
            fine = parse_index(compiler, value);
        else
            break;
    }
    return fine;
}

static bool apply_cast(Compiler *compiler, const Value *cast, Value *value)
{
    uint64_t size = cast->type.size;
    bool to_integer = kind_of(cast) == TYPE_INTEGER;
    if (!to_integer && kind_of(cast) != TYPE_POINTER)
        return fail_on_kind(compiler, cast, "a cast must be to an integer or a pointer");
    if (!parse_unary(compiler, value) || !load(compiler, value))
        return false;
    if (to_integer && size < 8 && cast->type.is_signed)
        emit(compiler, OP_EXTEND_SIGN, size);
    else if (to_integer && size < 8)
        emit_with(compiler, OP_AND, (UINT64_C(1) << 8 * size) - 1);
    *value = *cast;
    return true;
}

static bool parse_prefixed(Compiler *compiler, Value *value)
{
    if (accept(compiler, "*"))
        return parse_unary(compiler, value) && dereference(compiler, value, "* needs a pointer");
    if (accept(compiler, "&")) {
        if (!parse_unary(compiler, value))
            return false;
        bool in_memory = value->in_memory;
        *value = (Value){value->type, value->pointers + 1};
        return in_memory || error_set(compiler->error, ERROR_USAGE, "& needs something in memory");
    }
    bool inverts = accept(compiler, "~");
    if (inverts || accept(compiler, "-")) {
        if (!parse_unary(compiler, value) ||
            !load_integer(compiler, value, "- and ~ need an integer"))
            return false;
        emit_with(compiler, OP_MULTIPLY, UINT64_MAX);
        emit_with(compiler, OP_ADD, inverts ? UINT64_MAX : 0);
        return true;
    }
    const char *start = compiler->at;
    Value cast;
    bool is_cast = false;
    if (accept(compiler, "(") && !parse_type(compiler, &cast, &is_cast))
        return false;
    if (is_cast)
        return apply_cast(compiler, &cast, value);
    compiler->at = start;
    return parse_postfix(compiler, value);
}

static bool parse_unary(Compiler *compiler, Value *value)
{
    *value = number;
    if (compiler->nesting == MAX_NESTING)
        return error_set(compiler->error, ERROR_USAGE, "it nests more than %d deep", MAX_NESTING);
    compiler->nesting++;
    bool fine = parse_prefixed(compiler, value);
    compiler->nesting--;
    return fine;
}

typedef bool (*Parser)(Compiler *compiler, Value *value);

static bool parse_integers(Compiler *compiler, Value *value, Parser parse_operand, const char *sign,
                           Operation operation)
{
    static const char need[] = "*, & and >> between two values need integers";
    if (!parse_operand(compiler, value))
        return false;
    while (accept(compiler, sign)) {
        if (!load_integer(compiler, value, need) || !parse_operand(compiler, value) ||
            !load_integer(compiler, value, need))
            return false;
        emit(compiler, operation, 0);
    }
    return true;
}

static bool parse_product(Compiler *compiler, Value *value)
{
    return parse_integers(compiler, value, parse_unary, "*", OP_MULTIPLY);
}

static bool add_term(Compiler *compiler, Value *left, bool subtracts)
{
    Value right;
    if (!load(compiler, left) || !parse_product(compiler, &right) || !load(compiler, &right))
        return false;
    if (leads_elsewhere(&right)) {
        if (subtracts || leads_elsewhere(left))
            return fail_on_kind(compiler, &right,
                                "only an integer can be added or taken away here");
        emit(compiler, OP_SWAP, 0);
        *left = right;
    }
    if (leads_elsewhere(left) && !scale(compiler, left))
        return false;
    emit_with(compiler, OP_MULTIPLY, subtracts ? UINT64_MAX : 1);
    emit(compiler, OP_ADD, 0);
    if (kind_of(left) == TYPE_ARRAY)
        left->type.kind = TYPE_POINTER;
    return true;
}

static bool parse_sum(Compiler *compiler, Value *value)
{
    bool fine = parse_product(compiler, value);
    while (fine && (accept(compiler, "+") || accept(compiler, "-")))
        fine = add_term(compiler, value, compiler->at[-1] == '-');
    return fine;
}

static bool parse_shift(Compiler *compiler, Value *value)
{
    return parse_integers(compiler, value, parse_sum, ">>", OP_SHIFT_RIGHT);
}

static bool parse_expression(Compiler *compiler, Value *value)
{
    return parse_integers(compiler, value, parse_shift, "&", OP_AND);
}

// A result that is a struct, or points to one, lacks only a member.
static bool fail_on_result(Compiler *compiler, const Value *value, const char *need)
{
    Value record = kind_of(value) == TYPE_POINTER ? target_of(compiler, value) : *value;
    if (kind_of(&record) != TYPE_RECORD)
        return fail_on_kind(compiler, value, need);
    g_autofree char *members = scope_list_members(compiler->scope, &record.type);
    return error_set(compiler->error, ERROR_USAGE, "%s; add a member, of which there are %s", need,
                     members);
}

static bool finish(Compiler *compiler, Value *value, ExprGoal goal)
{
    if (goal == EXPR_NUMBER)
        return kind_of(value) == TYPE_INTEGER
                   ? load(compiler, value)
                   : fail_on_result(compiler, value, "an id must be an integer");
    Value element = leads_elsewhere(value) ? target_of(compiler, value) : (Value){0};
    if (kind_of(&element) != TYPE_INTEGER || element.type.size != 1)
        return fail_on_result(compiler, value,
                              "a name must be an array of char or a pointer to char");
    uint64_t count = kind_of(value) == TYPE_ARRAY ? value->type.count : 0;
    compiler->program->text_bytes = count ? MIN(count, UINT32_MAX) : UINT32_MAX;
    return load(compiler, value);
}

bool expr_compile(const Scope *scope, const char *text, ExprGoal goal, Program *program,
                  GError **error)
{
    *program = (Program){.word_bytes = scope->word_bytes};
    Compiler compiler = {scope, text, program, .error = error};
    Value value;
    bool fine = parse_expression(&compiler, &value) &&
                (!*compiler.at || fail_expecting(&compiler, "an operator")) &&
                finish(&compiler, &value, goal) &&
                (!compiler.too_long ||
                 error_set(error, ERROR_USAGE, "it takes more than %d steps, or %d values at once",
                           PROGRAM_MAX_STEPS, PROGRAM_MAX_DEPTH));
    if (!fine)
        *program = (Program){0};
    return fine;
}
// NOLINTEND(misc-no-recursion)
