#include "compiler/effects/note.h"

#include <llvm-c/DebugInfo.h>
#include <stdlib.h>
#include <string.h>

#include "base/effects_note.h"
#include "base/util.h"

#define LONGEST_SUBJECT 200

static void pack_text(msgpack_packer *packer, const char *text)
{
    msgpack_pack_str_with_body(packer, text, strlen(text));
}

void note_start(msgpack_packer *packer, size_t kernel_count)
{
    msgpack_pack_array(packer, KRM_ROOT_FIELDS);
    msgpack_pack_unsigned_int(packer, KRM_NOTE_VERSION);
    msgpack_pack_array(packer, kernel_count);
}

static LLVMMetadataRef file_of(LLVMMetadataRef location)
{
    return LLVMDIScopeGetFile(LLVMDILocationGetScope(location));
}

/* The innermost place in the function's own file, rather than one in a header. */
static LLVMMetadataRef location_of(LLVMValueRef instruction)
{
    LLVMMetadataRef inner = instruction ? LLVMInstructionGetDebugLoc(instruction) : NULL;
    LLVMMetadataRef outer = inner;
    while (outer && LLVMDILocationGetInlinedAt(outer))
        outer = LLVMDILocationGetInlinedAt(outer);
    while (inner != outer && (file_of(inner) != file_of(outer) || !LLVMDILocationGetLine(inner)))
        inner = LLVMDILocationGetInlinedAt(inner);
    return inner && file_of(inner) ? inner : NULL;
}

static void pack_finding(msgpack_packer *packer, const finding *f)
{
    if (!f->reason) {
        msgpack_pack_nil(packer);
        return;
    }
    LLVMMetadataRef location = location_of(f->instruction);
    unsigned length = 0;
    const char *file = location ? LLVMDIFileGetFilename(file_of(location), &length) : "";
    const char *subject = f->subject ? f->subject : "";
    msgpack_pack_array(packer, KRM_FINDING_FIELDS);
    pack_text(packer, f->reason);
    msgpack_pack_str_with_body(packer, subject, strnlen(subject, LONGEST_SUBJECT));
    msgpack_pack_str_with_body(packer, file, length);
    msgpack_pack_unsigned_int(packer, location ? LLVMDILocationGetLine(location) : 0);
}

/* Nothing can write a constant that the module does not export. */
static bool is_listed(const origin *o)
{
    return o->kind != FROM_CONSTANT || (LLVMGetLinkage(o->value) != LLVMPrivateLinkage &&
                                        LLVMGetLinkage(o->value) != LLVMInternalLinkage);
}

/* The loader finds a variable by its symbol. */
static void give_symbol(LLVMValueRef variable)
{
    static const char name[] = "krm.unnamed";
    if (LLVMGetLinkage(variable) == LLVMPrivateLinkage)
        LLVMSetLinkage(variable, LLVMInternalLinkage);
    if (!*name_of(variable))
        LLVMSetValueName2(variable, name, sizeof name - 1);
}

/* Pointers by offset, and then variables by name. */
static int in_order(const void *left, const void *right)
{
    const origin *a = *(origin *const *)left, *b = *(origin *const *)right;
    if (a->value && b->value)
        return strcmp(name_of(a->value), name_of(b->value));
    if (a->value || b->value)
        return a->value ? 1 : -1;
    return (a->offset > b->offset) - (a->offset < b->offset);
}

static void pack_uses(msgpack_packer *packer, origin *const *uses, size_t count)
{
    msgpack_pack_array(packer, count);
    for (size_t i = 0; i < count; i++) {
        msgpack_pack_array(packer, KRM_USE_FIELDS);
        if (uses[i]->value)
            pack_text(packer, name_of(uses[i]->value));
        else
            msgpack_pack_int64(packer, uses[i]->offset);
        msgpack_pack_uint32(packer, uses[i]->access);
    }
}

void note_add_kernel(msgpack_packer *packer, proof *p)
{
    size_t count = 0, pointers = 0;
    for (const origin *o = p->accessed; o; o = o->next_accessed)
        count++;
    origin **uses = allocate(p, count * sizeof(origin *));
    count = 0;
    for (origin *o = p->accessed; o && !p->unknown.reason; o = o->next_accessed) {
        if (!is_listed(o))
            continue;
        uses[count++] = o;
        if (o->value)
            give_symbol(o->value);
        else
            pointers++;
    }
    qsort(uses, count, sizeof(origin *), in_order);

    /* The checksum's place tells krm_seal_effects what to cover. */
    krm_seal seal = {.crc = p->routines->next ? KRM_SEAL_ALL_CODE : 0};
    msgpack_pack_array(packer, KRM_ENTRY_FIELDS);
    pack_text(packer, name_of(p->kernel));
    msgpack_pack_bin_with_body(packer, &seal, sizeof seal);
    pack_uses(packer, uses, pointers);
    pack_uses(packer, uses + pointers, count - pointers);
    pack_finding(packer, &p->unknown);
    pack_finding(packer, &p->observable);
}

/* IR that was saved after an earlier proof may have been edited since. */
static void drop_old_notes(LLVMModuleRef module)
{
    for (LLVMValueRef old = LLVMGetFirstGlobal(module); old; old = LLVMGetNextGlobal(old)) {
        const char *section = LLVMGetSection(old);
        if (section && !strcmp(section, KRM_NOTE_SECTION))
            LLVMSetSection(old, "");
    }
}

void note_attach(LLVMModuleRef module, const char *body, size_t size)
{
    drop_old_notes(module);
    const struct {
        uint32_t owner_bytes, body_bytes, type;
        char owner[8];
    } header = {sizeof KRM_NOTE_OWNER, (uint32_t)size, KRM_NOTE_EFFECTS, KRM_NOTE_OWNER};
    LLVMContextRef context = LLVMGetModuleContext(module);
    LLVMValueRef parts[] = {
        LLVMConstStringInContext2(context, (const char *)&header, sizeof header, true),
        LLVMConstStringInContext2(context, body, size, true),
        LLVMConstStringInContext2(context, "\0\0\0", krm_align_up(size, 4) - size, true),
    };
    LLVMValueRef bytes = LLVMConstStructInContext(context, parts, KRM_COUNT(parts), true);
    LLVMValueRef note =
        LLVMAddGlobalInAddressSpace(module, LLVMTypeOf(bytes), "krm.effects", SPACE_CONSTANT);
    LLVMSetInitializer(note, bytes);
    LLVMSetGlobalConstant(note, true);
    LLVMSetLinkage(note, LLVMPrivateLinkage);
    LLVMSetSection(note, KRM_NOTE_SECTION);
    LLVMSetAlignment(note, 4);
}
