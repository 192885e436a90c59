/* atomicAdd and its kin, each also with _block and _system. They are templates, so that a source
 * which defines one of its own, for double perhaps, has that taken instead. */
#pragma once

namespace krm
{

/* Stores `change(old)`, for the operations that the compiler has no builtin for. */
template <int scope, class T_, class Change> KRM_DEVICE T_ update(T_ *pointer, Change change)
{
    using bits = word<sizeof(T_)>;
    /* Only a guess. In a wider scope it would look like a flag, and order the kernel. */
    bits expected, old = __scoped_atomic_load_n((bits *)pointer, __ATOMIC_RELAXED, KRM_SCOPE_BLOCK);
    do {
        expected = old;
        T_ changed = change(__builtin_bit_cast(T_, expected));
        old =
            krm_atomic_cas_in((bits *)pointer, expected, __builtin_bit_cast(bits, changed), scope);
    } while (old != expected);
    return __builtin_bit_cast(T_, old);
}

/* A class is a 16-bit float, or a pair of them. */
template <int scope, class T_> KRM_DEVICE T_ atomic_add(T_ *pointer, T_ value)
{
    if constexpr (!__is_class(T_))
        return krm_atomic(fetch_add, pointer, value, scope);
    else if constexpr (sizeof(T_) == 2)
        return __builtin_bit_cast(T_, krm_atomic(fetch_add, &pointer->value, value.value, scope));
    else
        return update<scope>(pointer, [=](T_ old) { return old + value; });
}

} // namespace krm

#define KRM_ATOMIC(name, result)                                                     \
    template <class T_> KRM_DEVICE krm::given<T_> name(T_ *at, krm::given<T_> value) \
    {                                                                                \
        return result;                                                               \
    }

#define KRM_ATOMICS(suffix, scope, increment, decrement)                               \
    KRM_ATOMIC(atomicAdd##suffix, krm::atomic_add<scope>((krm::given<T_> *)at, value)) \
    KRM_ATOMIC(atomicSub##suffix, krm_atomic(fetch_sub, at, value, scope))             \
    KRM_ATOMIC(atomicMin##suffix, krm_atomic(fetch_min, at, value, scope))             \
    KRM_ATOMIC(atomicMax##suffix, krm_atomic(fetch_max, at, value, scope))             \
    KRM_ATOMIC(atomicAnd##suffix, krm_atomic(fetch_and, at, value, scope))             \
    KRM_ATOMIC(atomicOr##suffix, krm_atomic(fetch_or, at, value, scope))               \
    KRM_ATOMIC(atomicXor##suffix, krm_atomic(fetch_xor, at, value, scope))             \
    KRM_ATOMIC(atomicExch##suffix, krm_atomic_swap_in(at, value, scope))               \
    KRM_ATOMIC(atomicInc##suffix, increment)                                           \
    KRM_ATOMIC(atomicDec##suffix, decrement)                                           \
    template <class T_>                                                                \
    KRM_DEVICE krm::given<T_> atomicCAS##suffix(T_ *at, krm::given<T_> expected,       \
                                                krm::given<T_> value)                  \
    {                                                                                  \
        return krm_atomic_cas_in(at, expected, value, scope);                          \
    }

#define KRM_WRAPPING(step, scope) \
    __builtin_amdgcn_atomic_##step##32(at, value, __ATOMIC_RELAXED, scope)
KRM_ATOMICS(_block, KRM_SCOPE_BLOCK, KRM_WRAPPING(inc, "workgroup"), KRM_WRAPPING(dec, "workgroup"))
KRM_ATOMICS(, KRM_SCOPE_DEVICE, KRM_WRAPPING(inc, "agent"), KRM_WRAPPING(dec, "agent"))
KRM_ATOMICS(_system, KRM_SCOPE_SYSTEM,
            krm::update<KRM_SCOPE_SYSTEM>(at, [=](T_ old) { return old >= value ? 0 : old + 1; }),
            krm::update<KRM_SCOPE_SYSTEM>(at, [=](T_ old) {
                return old - 1 >= value ? value : old - 1;
            }))
