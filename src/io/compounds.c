#include "io/compounds.h"

#include <ctype.h>
#include <float.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <xraylib.h>

enum { LONGEST_NAME = 200, DEEPEST_BRACKETS = 8, MOST_SUGGESTIONS = 6, SHORTEST_SUGGESTING_NAME = 3 };

/* Formulas. xraylib's own parser changes the locale of the whole process. */

typedef struct masses {
    double of[RF_LAST_ELEMENT + 1];
} masses;

/* The count after an element or a bracket, which may have decimals. */
static double take_count(const char **at) {
    double digits = 0, scale = 1;
    if (!isdigit((unsigned char)**at))
        return 1;
    for (; isdigit((unsigned char)**at); ++*at)
        digits = 10 * digits + (**at - '0');
    if (**at == '.')
        for (++*at; isdigit((unsigned char)**at); ++*at) {
            digits = 10 * digits + (**at - '0');
            scale *= 10;
        }
    return digits / scale;
}

static bool take_element(const char **at, masses *part) {
    char symbol[3] = {*(*at)++};
    if (islower((unsigned char)**at))
        symbol[1] = *(*at)++;
    const int number = SymbolToAtomicNumber(symbol, NULL);
    if (number < 1 || number > RF_LAST_ELEMENT)
        return false;
    part->of[number] = AtomicWeight(number, NULL);
    return true;
}

/* Reads up to the first character that starts neither an element nor a bracket. */
static bool take_formula(const char **at, int depth, masses *sum) {
    while (isupper((unsigned char)**at) || **at == '(') {
        masses part = {{0}};
        if (**at == '(') {
            ++*at;
            if (depth == DEEPEST_BRACKETS || !take_formula(at, depth + 1, &part) || **at != ')')
                return false;
            ++*at;
        } else if (!take_element(at, &part)) {
            return false;
        }
        const double count = take_count(at);
        for (int z = 1; z <= RF_LAST_ELEMENT; z++)
            sum->of[z] += count * part.of[z];
    }
    return true;
}

static bool read_formula(const char *name, rf_compound *compound) {
    masses sum = {{0}};
    const char *at = name;
    if (!take_formula(&at, 0, &sum) || *at)
        return false;
    double total = 0;
    for (int z = 1; z <= RF_LAST_ELEMENT; z++)
        total += sum.of[z];
    if (!(total > 0 && total <= DBL_MAX))
        return false;
    for (int z = 1; z <= RF_LAST_ELEMENT; z++)
        compound->mass_fraction[z] = sum.of[z] / total;
    const int element = SymbolToAtomicNumber(name, NULL);
    compound->density = element ? ElementDensity(element, NULL) : 0;
    return true;
}

/* NIST's names. */

static bool find_nist_compound(const char *name, rf_compound *compound) {
    struct compoundDataNIST *entry;
    bool found = false;
    for (int index = 0; !found && (entry = GetCompoundDataNISTByIndex(index, NULL)); index++) {
        found = strcasecmp(entry->name, name) == 0;
        if (found) {
            compound->density = entry->density;
            for (int i = 0; i < entry->nElements; i++)
                compound->mass_fraction[entry->Elements[i]] = entry->massFractions[i];
        }
        FreeCompoundDataNIST(entry);
    }
    return found;
}

static void suggest_nist_compounds(const char *name, rf_error *error) {
    struct compoundDataNIST *entry;
    int count = 0;
    for (int index = 0; count < MOST_SUGGESTIONS && (entry = GetCompoundDataNISTByIndex(index, NULL));
         index++) {
        if (strcasestr(entry->name, name))
            rf_error_append(error, "%s\"%s\"", count++ ? ", " : ". Similar names are ", entry->name);
        FreeCompoundDataNIST(entry);
    }
}

rf_status rf_compound_find(const char *name, rf_compound *compound, rf_error *error) {
    *compound = (rf_compound){.density = 0};
    if (strlen(name) <= LONGEST_NAME && (read_formula(name, compound) || find_nist_compound(name, compound)))
        return RF_OK;
    rf_error_write(
        error,
        "the material \"%.60s\" is unknown; give a formula of the elements up to Cf, such as \"Al\" "
        "or \"CaCO3\", or the name of a NIST compound, such as \"Water, Liquid\"",
        name);
    if (strlen(name) >= SHORTEST_SUGGESTING_NAME)
        suggest_nist_compounds(name, error);
    return RF_BAD_INPUT;
}

/* Attenuation. */

/* Keeps so many significant bits of a positive number. It first adds `halves` halves of the last one that it
   keeps: 0 rounds down, 1 to the nearest, and 2 gives the next such number above. */
static double keep_bits(double x, int bits, uint64_t halves) {
    const uint64_t last_kept = (uint64_t)1 << (DBL_MANT_DIG - bits);
    uint64_t word;
    memcpy(&word, &x, sizeof word);
    word = (word + halves * (last_kept / 2)) & ~(last_kept - 1);
    memcpy(&x, &word, sizeof x);
    return x;
}

static double value_at_node(int element, double kev) {
    return keep_bits(CS_Total(element, kev, NULL), RF_NODE_VALUE_BITS, 1);
}

double rf_mass_attenuation(const rf_compound *compound, double kev) {
    const double below = keep_bits(kev, RF_NODE_ENERGY_BITS, 0),
                 above = keep_bits(kev, RF_NODE_ENERGY_BITS, 2);
    const double fraction = (kev - below) / (above - below);
    double sum = 0;
    for (int z = 1; z <= RF_LAST_ELEMENT; z++) {
        if (compound->mass_fraction[z] == 0)
            continue;
        double value = value_at_node(z, below);
        if (fraction > 0)
            value += fraction * (value_at_node(z, above) - value);
        sum += compound->mass_fraction[z] * value;
    }
    return sum;
}

rf_status rf_tungsten_tube(rf_tube tube, double kev[RF_TUBE_ENERGIES], double photons[RF_TUBE_ENERGIES],
                           rf_error *error) {
    rf_compound anode;
    RF_TRY(rf_compound_find("W", &anode, error));
    rf_tube_energies(tube, kev);
    double attenuation[RF_TUBE_ENERGIES];
    for (int i = 0; i < RF_TUBE_ENERGIES; i++)
        attenuation[i] = rf_mass_attenuation(&anode, kev[i]);
    rf_tube_photons(tube, attenuation, photons);
    return RF_OK;
}
