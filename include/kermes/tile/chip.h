/* Each header gives fragment.h's types, and:
 *     krm_across_row()      the row that a lane loads of an `across` fragment
 *     krm_multiply()        adds the product of two 16-bit fragments
 *     KRM_SLAB_PARTS()      the chunks that a lane holds of a slab
 *     krm_multiply_parts()  adds the product of two slabs, unless they are fp32 on RDNA */
#pragma once

#if defined(__GFX9__)
#include <kermes/tile/cdna.h>
#elif defined(__GFX10__)
#include <kermes/tile/rdna2.h>
#elif defined(__GFX11__)
#include <kermes/tile/rdna3.h>
#elif defined(__GFX12__)
#include <kermes/tile/rdna4.h>
#else
#error "the tile layer has no primitives for this chip"
#endif
