#include "vgpu/shader/syntax.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/util.h"

bool skip_prefix(const char **text, const char *prefix)
{
    size_t length = strlen(prefix);
    if (strncmp(*text, prefix, length) != 0)
        return false;
    *text += length;
    return true;
}

bool cut_out(char *text, const char *part)
{
    char *at = strstr(text, part);
    if (at)
        memmove(at, at + strlen(part), strlen(at + strlen(part)) + 1);
    return at != NULL;
}

bool is_one_of(const char *name, const char *names)
{
    size_t length = strlen(name);
    for (const char *at = names; length && (at = strstr(at, name)); at += length)
        if ((at == names || at[-1] == ' ') && (at[length] == ' ' || !at[length]))
            return true;
    return false;
}

static const char *parse_special(const char *text, operand *out)
{
    static const struct {
        const char *name;
        unsigned slot, count;
    } specials[] = {
        {"vcc", VCC, 2},
        {"exec", EXEC, 2},
        {"m0", M0, 1},
        {"flat_scratch", FLAT_SCRATCH, 2},
        {"xnack_mask", XNACK_MASK, 2},
        {"src_scc", SCC, 1},
        {"src_shared_base", SHARED_BASE, 2},
        {"src_shared_limit", SHARED_LIMIT, 2},
        {"src_private_base", PRIVATE_BASE, 2},
        {"src_private_limit", PRIVATE_LIMIT, 2},
    };
    if (skip_prefix(&text, "off") || skip_prefix(&text, "null"))
        return text;
    for (size_t i = 0; i < KRM_COUNT(specials); i++) {
        if (!skip_prefix(&text, specials[i].name))
            continue;
        bool high = skip_prefix(&text, "_hi");
        out->kind = OPERAND_SCALAR;
        out->reg = specials[i].slot + high;
        out->count = high || skip_prefix(&text, "_lo") ? 1 : specials[i].count;
        return text;
    }
    return NULL;
}

static const char *parse_register(const char *text, operand *out)
{
    static const struct {
        const char *name;
        operand_kind kind;
        unsigned first, count;
    } files[] = {
        {"v", OPERAND_VECTOR, 0, FIRST_AGPR},
        {"s", OPERAND_SCALAR, 0, SGPR_COUNT},
        {"a", OPERAND_VECTOR, FIRST_AGPR, VECTOR_SLOTS - FIRST_AGPR},
        {"ttmp", OPERAND_SCALAR, TTMP, M0 - TTMP},
    };
    for (size_t i = 0; i < KRM_COUNT(files); i++) {
        const char *at = text;
        if (!skip_prefix(&at, files[i].name))
            continue;
        bool range = skip_prefix(&at, "[");
        if (!isdigit((unsigned char)*at))
            break;
        char *end;
        unsigned long first = strtoul(at, &end, 10);
        unsigned long last = range ? strtoul(end + 1, &end, 10) : first;
        if (last >= files[i].count)
            return NULL;
        at = end + range;
        out->kind = files[i].kind;
        out->reg = files[i].first + (unsigned)first;
        out->count = (unsigned)(last - first + 1);
        out->high = !skip_prefix(&at, ".l") && skip_prefix(&at, ".h");
        return at;
    }
    return parse_special(text, out);
}

/* Not strtod, which follows the client's locale. */
static const char *parse_number(const char *text, operand *out)
{
    char *end;
    out->integer = (int64_t)strtoull(text, &end, 0);
    out->kind = strchr(text, 'x') ? OPERAND_LITERAL : OPERAND_INTEGER;
    if (*end != '.')
        return end;
    const double inverse_two_pi = 0x1.45f306dc9c882p-3;
    out->kind = OPERAND_REAL;
    out->real = end[1] == '1' ? inverse_two_pi : end[1] == '5' ? 0.5 : (double)llabs(out->integer);
    if (*text == '-')
        out->real = -out->real;
    return end + 1 + strspn(end + 1, "0123456789");
}

static bool parse_operand(const char *text, operand *out)
{
    *out = (operand){0};
    out->sign_extend = skip_prefix(&text, "sext(");
    out->negate = skip_prefix(&text, "neg(") ||
                  (*text == '-' && !isdigit((unsigned char)text[1]) && skip_prefix(&text, "-"));
    out->absolute = skip_prefix(&text, "|") || skip_prefix(&text, "abs(");
    skip_prefix(&text, "lit(");
    bool number = *text == '-' || isdigit((unsigned char)*text);
    text = number ? parse_number(text, out) : parse_register(text, out);
    return text && !text[strspn(text, "|)")];
}

/* Words end at a space or comma outside brackets. */
static char *next_word(char **text)
{
    char *word = *text + strspn(*text, ", "), *end = word;
    for (int depth = 0; *end && (depth || (*end != ' ' && *end != ',')); end++)
        depth += (*end == '(' || *end == '[') - (*end == ')' || *end == ']');
    *text = end + (*end != 0);
    *end = 0;
    return *word ? word : NULL;
}

bool syntax_parse(char *text, statement *out)
{
    /* LLVM decodes some illegal encodings, and objects in a comment. */
    bool illegal = strstr(text, "/*") != NULL;
    *out = (statement){.mnemonic = next_word(&text)};
    if (illegal || !out->mnemonic)
        return false;
    static const char *const suffixes[] = {"_e32", "_e64", "_dpp", "_sdwa"};
    for (size_t i = 0; i < KRM_COUNT(suffixes); i++)
        out->has_suffix |= cut_out(out->mnemonic, suffixes[i]);

    for (char *word; (word = next_word(&text));) {
        operand parsed;
        if (parse_operand(word, &parsed)) {
            if (out->operand_count == MOST_OPERANDS)
                return false;
            out->operands[out->operand_count++] = parsed;
            continue;
        }
        /* A register that does not exist would otherwise pass for a modifier. */
        if (out->modifier_count == MOST_MODIFIERS || *word == ';' || strstr(word, "src_") ||
            (*word != '[' && strchr(word, '[') && !strstr(word, ":[")))
            return false;
        char *value = word + strcspn(word, ":(");
        if (*value)
            *value++ = 0;
        out->modifiers[out->modifier_count++] = (modifier){.name = word, .value = value};
    }
    return true;
}

const char *take_text(statement *line, const char *name)
{
    for (unsigned i = 0; i < line->modifier_count; i++) {
        if (!strcmp(line->modifiers[i].name, name)) {
            line->modifiers[i].taken = true;
            return line->modifiers[i].value;
        }
    }
    return NULL;
}

bool take_flag(statement *line, const char *name)
{
    return take_text(line, name) != NULL;
}

int64_t take_number(statement *line, const char *name, int64_t absent)
{
    const char *text = take_text(line, name);
    return text ? strtoll(text, NULL, 0) : absent;
}

uint32_t take_list(statement *line, const char *name, unsigned width, uint32_t absent)
{
    const char *text = take_text(line, name);
    if (!text)
        return absent;
    uint32_t packed = 0;
    for (unsigned shift = 0; *text && shift < 32; text++) {
        if (isdigit((unsigned char)*text)) {
            packed |= (uint32_t)(*text - '0') << shift;
            shift += width;
        }
    }
    return packed;
}

bool selects_high_result(statement *line)
{
    const char *text = take_text(line, "op_sel");
    return text && strstr(text, "1]");
}

void take_all(statement *line)
{
    for (unsigned i = 0; i < line->modifier_count; i++)
        line->modifiers[i].taken = true;
}

const char *first_untaken(const statement *line)
{
    for (unsigned i = 0; i < line->modifier_count; i++)
        if (!line->modifiers[i].taken)
            return line->modifiers[i].name;
    return NULL;
}
