/* Turns the text of one kernel into instructions. It knows the forms that nvcc writes, not all of PTX. */
#include "kernel.h"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <set>
#include <unordered_map>

namespace {

using words = std::vector<std::string>;

words split(const std::string &text, const char *separators) {
    words found;
    for (size_t at = text.find_first_not_of(separators); at != std::string::npos;) {
        const size_t end = text.find_first_of(separators, at);
        found.push_back(text.substr(at, end - at));
        at = text.find_first_not_of(separators, end);
    }
    return found;
}

bool has(const words &all, const char *word) {
    return std::find(all.begin(), all.end(), word) != all.end();
}

class decoder {
  public:
    kernel decode(const std::string &text) {
        made.name = split(text.substr(0, text.find('(')), " ").back();
        for (const std::string &line : split(text, "\n"))
            for (const std::string &statement : split(line.substr(0, line.find("//")), ";"))
                add_statement(statement);
        for (const auto &[at, label] : branches)
            made.code[at].target = labels.at(label);
        return made;
    }

  private:
    kernel made;
    std::unordered_map<std::string, int> registers{{"%tid.x", THREAD_REGISTER}, {"%ctaid.x", BLOCK_REGISTER}};
    std::unordered_map<std::string, int> labels;
    std::vector<std::pair<size_t, std::string>> branches;

    void add_constant(const std::string &name, uint64_t value) {
        registers[name] = made.registers++;
        made.constants.emplace_back(registers[name], value);
    }

    /* 0f and 0d start the bits of a float. */
    int register_of(const std::string &name) {
        if (registers.contains(name))
            return registers[name];
        if (name.starts_with("0f") || name.starts_with("0d"))
            add_constant(name, std::stoull(name.substr(2), nullptr, 16));
        else if (name[0] == '-' || std::isdigit(name[0]))
            add_constant(name, std::stoull(name, nullptr, 0));
        else if (name.find('.') == std::string::npos && name[0] != '_')
            registers[name] = made.registers++;
        else
            throw fault(made.name + ": the operand " + name + " is not known");
        return registers[name];
    }

    /* As in .shared .align 8 .b8 tile[16384]. The array's name stands for its offset. */
    void add_array(const words &all, size_t &bytes) {
        const words name = split(all.at(4), "[]");
        const size_t alignment = std::stoull(all[2]);
        bytes = (bytes + alignment - 1) / alignment * alignment;
        add_constant(name[0], bytes);
        bytes += std::stoull(name.at(1));
    }

    void add_statement(const std::string &text) {
        words all = split(text, " \t,{}");
        if (all.empty() || all[0] == ")")
            return;
        if (all[0] == ".param")
            add_array(all, made.param_bytes);
        else if (all[0] == ".local")
            add_array(all, made.local_bytes);
        else if (all[0] == ".shared")
            add_array(all, made.shared_bytes);
        else if (all[0].back() == ':')
            labels[all[0].substr(0, all[0].size() - 1)] = static_cast<int>(made.code.size());
        else if (all[0][0] != '.')
            add_instruction(all, text);
    }

    void add_operand(instruction &in, const std::string &text) {
        if (text[0] != '[') {
            in.values.at(in.value_count++) = register_of(text);
            return;
        }
        const words parts = split(text, "[+]");
        in.address = register_of(parts[0]);
        in.offset = parts.size() > 1 ? std::stoll(parts[1]) : 0;
    }

    static void choose_operation(instruction &in, words name, const std::string &text) {
        if (name == words{"mov", "b64"} && in.value_count == 3)
            name[0] = text.find('}') < text.rfind(',') ? "unpack" : "pack";
        for (const auto &[word, memory] : {std::pair{"global", space::GLOBAL},
                                           {"param", space::PARAM},
                                           {"local", space::LOCAL},
                                           {"shared", space::SHARED}})
            if (has(name, word))
                in.memory = memory;
        in.run = in.address ? find_access(name) : find_arithmetic(name);
    }

    void add_instruction(words all, const std::string &text) {
        instruction in;
        if (all[0][0] == '@') {
            in.guard_is_negated = all[0][1] == '!';
            in.guard = register_of(all[0].substr(in.guard_is_negated ? 2 : 1));
            all.erase(all.begin());
        }
        if (all[0] == "bra" || all[0] == "bra.uni") {
            in.then = flow::BRANCH;
            branches.emplace_back(made.code.size(), all.at(1));
        } else if (all[0] == "bar.sync" || all[0] == "ret") {
            in.then = all[0] == "ret" ? flow::RETURN : flow::BARRIER;
        } else {
            for (size_t i = 1; i < all.size(); i++)
                add_operand(in, all[i]);
            choose_operation(in, split(all[0], "."), text);
            if (!in.run)
                throw fault(made.name + ": the instruction " + all[0] + " is not known");
        }
        made.code.push_back(in);
        made.texts.push_back(text);
    }
};

/* A shared array that several kernels use is declared before them all. Each gets a copy of that line. */
std::map<std::string, std::string> split_module(const std::string &text) {
    std::map<std::string, std::string> kernels;
    const std::string entry = ".entry ";
    const words head = split(text.substr(0, text.find(entry)), "\n");
    for (size_t at = text.find(entry); at != std::string::npos; at = text.find(entry, at + 1)) {
        std::string own = text.substr(at, text.find("\n}", at) - at);
        for (const std::string &line : head)
            if (line.starts_with(".shared") && own.find(split(line, " [")[4]) != std::string::npos)
                own.insert(own.find('\n') + 1, line + "\n");
        kernels[own.substr(entry.size(), own.find('(') - entry.size())] = own;
    }
    return kernels;
}

} // namespace

kernel decode_kernel(const std::string &text) {
    return decoder().decode(text);
}

std::map<std::string, std::string> read_kernels(const std::string &folder) {
    std::map<std::string, std::string> kernels;
    const std::filesystem::directory_iterator files(folder);
    for (const auto &path : std::set<std::filesystem::path>(begin(files), end(files))) {
        std::string text;
        if (path.extension() == ".ptx")
            std::getline(std::ifstream(path), text, '\0');
        kernels.merge(split_module(text));
    }
    return kernels;
}
