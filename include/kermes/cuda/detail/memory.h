/* Loads and stores with cache hints. */
#pragma once

namespace krm
{

template <class T_> constexpr size_t piece_bytes = alignof(T_) < 8 ? alignof(T_) : 8;

/* Reads past the caches that belong to one compute unit, or past all of the GPU's. */
template <int scope, class T_> KRM_DEVICE T_ load_fresh(const T_ *from)
{
    using piece [[gnu::may_alias]] = word<piece_bytes<T_>>;
    struct {
        piece pieces[sizeof(T_) / sizeof(piece)];
    } value;
    for (size_t i = 0; i < sizeof(T_) / sizeof(piece); i++)
        value.pieces[i] = __scoped_atomic_load_n((const piece *)from + i, __ATOMIC_RELAXED, scope);
    return __builtin_bit_cast(T_, value);
}

} // namespace krm

#define KRM_LOAD(name, value)                              \
    template <class T_> KRM_DEVICE T_ name(const T_ *from) \
    {                                                      \
        return value;                                      \
    }
#define KRM_STORE(name)                                                    \
    template <class T_> KRM_DEVICE void name(T_ *to, krm::given<T_> value) \
    {                                                                      \
        *to = value;                                                       \
    }

/* Only the hints that change what a load can see have an effect. Stores always write through. */
KRM_LOAD(__ldg, *from)
KRM_LOAD(__ldca, *from)
KRM_LOAD(__ldcs, *from)
KRM_LOAD(__ldlu, *from)
KRM_LOAD(__ldcg, krm::load_fresh<KRM_SCOPE_DEVICE>(from))
KRM_LOAD(__ldcv, krm::load_fresh<KRM_SCOPE_SYSTEM>(from))
KRM_STORE(__stwb)
KRM_STORE(__stcg)
KRM_STORE(__stcs)
KRM_STORE(__stwt)
