/* Names call sites, from the symbols and debug information of the files that the program ran. */
#include <dwarf.h>
#include <elfutils/libdwfl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "trace/writer/model.h"

struct symbols {
    GHashTable *files; /* a Dwfl for each path */
};

typedef struct chain {
    recording *trace;
    GString *text;
    unsigned count;
    bool reached_main;
} chain;

symbols *symbols_open(void)
{
    unsetenv("DEBUGINFOD_URLS"); /* or libdw would wait on the network for each library */
    symbols *opened = g_new(symbols, 1);
    opened->files = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)dwfl_end);
    return opened;
}

void symbols_close(symbols *opened)
{
    g_hash_table_destroy(opened->files);
    g_free(opened);
}

static Dwfl_Module *find_module(symbols *opened, const krm_log_text *record, const char *key,
                                uint64_t address)
{
    static const Dwfl_Callbacks callbacks = {.find_debuginfo = dwfl_standard_find_debuginfo};
    Dwfl *file = g_hash_table_lookup(opened->files, key);
    if (!file && (file = dwfl_begin(&callbacks))) {
        g_autofree char *path = g_strndup(record->text, record->record.size - sizeof *record);
        dwfl_report_elf(file, path, path, -1, 0, true);
        dwfl_report_end(file, NULL, NULL);
        g_hash_table_insert(opened->files, (char *)key, file);
    }
    return file ? dwfl_addrmodule(file, address) : NULL;
}

static void add_frame(chain *frames, const char *function, const char *place)
{
    /* The compiler wraps each of HIP's launches in one of these. */
    if (frames->reached_main || frames->count == KRM_LOG_FRAMES ||
        (function && strstr(function, "__device_stub__")))
        return;
    g_string_append(frames->text, frames->count++ ? ", from " : "");
    if (function)
        g_string_append_printf(frames->text, "%s (%s)", text_demangle(frames->trace, function),
                               place);
    else
        g_string_append(frames->text, place);
    frames->reached_main = !g_strcmp0(function, "main");
}

/* Clang writes no .debug_aranges, without which this libdw finds no unit. */
static Dwarf_Die *find_unit(Dwfl_Module *module, uint64_t address, Dwarf_Addr *bias)
{
    Dwarf_Die *unit = dwfl_module_addrdie(module, address, bias);
    if (unit && dwarf_haspc(unit, address - *bias) > 0)
        return unit;
    for (unit = NULL; (unit = dwfl_module_nextcu(module, unit, bias));)
        if (dwarf_haspc(unit, address - *bias) > 0)
            break;
    return unit;
}

static Dwarf_Word number_of(Dwarf_Die *entry, unsigned name)
{
    Dwarf_Attribute attribute;
    Dwarf_Word value = 0;
    dwarf_formudata(dwarf_attr(entry, name, &attribute), &value);
    return value;
}

/* One frame for each function that was inlined there. False if there is no line to give. */
static bool add_source_frames(chain *frames, Dwfl_Module *module, uint64_t address,
                              const char *symbol)
{
    Dwarf_Addr bias;
    Dwarf_Die *unit = find_unit(module, address, &bias), *inner = NULL, *scopes = NULL;
    Dwarf_Line *row = unit ? dwarf_getsrc_die(unit, address - bias) : NULL;
    const char *file = row ? dwarf_linesrc(row, NULL, NULL) : NULL;
    Dwarf_Files *files;
    int line;
    if (!file || dwarf_lineno(row, &line) || dwarf_getsrcfiles(unit, &files, NULL))
        return false;
    /* The first call follows an inlined function to its definition, the second to its caller. */
    int count =
        dwarf_getscopes(unit, address - bias, &inner) > 0 ? dwarf_getscopes_die(inner, &scopes) : 0;
    for (int i = 0; i < count; i++) {
        if (dwarf_tag(&scopes[i]) != DW_TAG_inlined_subroutine)
            continue;
        add_frame(frames, dwarf_diename(&scopes[i]),
                  text_format(frames->trace, "%s:%d", basename(file), line));
        file = dwarf_filesrc(files, number_of(&scopes[i], DW_AT_call_file), NULL, NULL);
        file = file ? file : "?";
        line = (int)number_of(&scopes[i], DW_AT_call_line);
    }
    add_frame(frames, symbol, text_format(frames->trace, "%s:%d", basename(file), line));
    free(inner);
    free(scopes);
    return true;
}

const char *symbols_describe(symbols *opened, recording *trace, const krm_log_site *site)
{
    g_autoptr(GString) text = g_string_new(NULL);
    chain frames = {.trace = trace, .text = text};
    for (size_t i = 0; i < KRM_LOG_FRAMES && site->return_addresses[i] && !frames.reached_main;
         i++) {
        /* A return address may belong to the next line, or the next function. */
        uint64_t address = site->return_addresses[i] - site->modules[i].bias - 1;
        const char *path = trace_object(trace, site->modules[i].path, KRM_LOG_TEXT);
        const krm_log_text *record =
            path ? (const void *)(trace->log + site->modules[i].path) : NULL;
        Dwfl_Module *module = path ? find_module(opened, record, path, address) : NULL;
        const char *symbol = module ? dwfl_module_addrname(module, address) : NULL;
        if (!module || !add_source_frames(&frames, module, address, symbol))
            add_frame(&frames, symbol,
                      text_format(trace, "%s+0x%" PRIx64, path ? basename(path) : "?", address));
    }
    return text_clean(trace, text->str, text->len);
}
