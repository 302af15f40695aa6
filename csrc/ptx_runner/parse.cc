#include <algorithm>
#include <cctype>
#include <cstdlib>

#include "csrc/ptx_runner/table.h"

namespace jaxext::ptx {
namespace {

using Text = std::string_view;

// A token is a word, such as `ld.global.u32`, `%r1` or `-8`, or one mark of punctuation.
class Tokens {
 public:
  explicit Tokens(Text text) : rest_(text) { Next(); }

  Text Peek() const { return token_; }

  Text Next() {
    const Text taken = token_;
    for (;;) {
      while (!rest_.empty() && std::isspace(rest_[0])) rest_.remove_prefix(1);
      if (rest_.substr(0, 2) != "//") break;
      rest_.remove_prefix(std::min(rest_.find('\n'), rest_.size()));
    }
    auto in_word = [](char c) { return std::isalnum(c) || Text("_.%$-").find(c) != Text::npos; };
    const size_t word = std::find_if_not(rest_.begin(), rest_.end(), in_word) - rest_.begin();
    token_ = rest_.substr(0, std::max<size_t>(word, 1));
    rest_.remove_prefix(token_.size());
    return taken;
  }

  bool Accept(Text wanted) { return token_ == wanted && (Next(), true); }

  void Expect(Text wanted) {
    if (!Accept(wanted)) Unknown("expected " + std::string(wanted) + " before", token_);
  }

  int64_t Number() {
    const std::string word(Next());
    const bool real = word.size() > 2 && word[0] == '0' && (word[1] == 'f' || word[1] == 'd');
    char* end;
    const uint64_t bits = std::strtoull(word.c_str() + 2 * real, &end, real ? 16 : 0);
    if (word.empty() || (*end && Text(end) != "U")) Unknown("unknown operand", word);
    return bits;
  }

  [[noreturn]] static void Unknown(const std::string& what, Text token) {
    throw Fault(what + " `" + std::string(token) + "`");
  }

 private:
  Text rest_, token_;
};

// Notes what the launcher and the counter need to know of an instruction that computes.
void Describe(Instruction& instruction, Text opcode, Text pattern) {
  auto has = [&](Text part) { return opcode.find(part) != Text::npos; };
  const Text name = opcode.substr(0, opcode.find('.'));
  instruction.role = name == "mov"     ? Instruction::kMove
                     : name == "shfl"  ? Instruction::kShuffle
                     : name == "vote"  ? Instruction::kVote
                     : name == "match" ? Instruction::kMatch
                     : name == "bar"   ? Instruction::kWarpBarrier
                                       : Instruction::kPlain;
  if (name != "st" && name != "bar" && !pattern.empty()) {
    instruction.results = pattern[0] == '{' ? pattern.find('}') - 1 : 1 + (pattern[1] == '|');
  }
  if (instruction.address == kNoRegister) return;
  instruction.space = has(".global")   ? Space::kGlobal
                      : has(".shared") ? Space::kShared
                                       : Space::kParameter;
  instruction.access = name == "ld"   ? Access::kRead
                       : name == "st" ? Access::kWrite
                                      : Access::kAtomic;
  const size_t type = opcode.rfind('.', opcode.find_last_of("2468"));
  const int bits = std::stoi(std::string(opcode.substr(type + 2)));
  instruction.bytes = bits / 8 * (has(".v2") ? 2 : has(".v4") ? 4 : 1);
}

class Parser {
 public:
  Parser(Text text, Author author) : tokens_(text), table_(TableOf(author)) {}

  Kernel Run() {
    Header();
    for (int depth = 1; depth > 0;) {
      if (tokens_.Accept("{")) {
        ++depth;
      } else if (tokens_.Accept("}")) {
        --depth;
      } else {
        Statement();
      }
    }
    for (const auto& [branch, label] : branches_) {
      if (!labels_.count(label)) Tokens::Unknown("unknown label", label);
      kernel_.instructions[branch].target = labels_[label];
      kernel_.instructions[branch].skips = labels_[label] > branch;
    }
    return std::move(kernel_);
  }

 private:
  void Header() {
    tokens_.Expect("(");
    while (tokens_.Accept(".param")) {
      const Variable parameter = ReadVariable(kernel_.parameter_bytes);
      names_[std::string(parameter.name)] = Constant(parameter.offset);
      kernel_.parameters.push_back({parameter.offset, parameter.bytes});
      tokens_.Accept(",");
    }
    tokens_.Expect(")");
    if (tokens_.Accept(".maxntid") || tokens_.Accept(".reqntid")) {
      kernel_.most_threads = tokens_.Number();
      while (tokens_.Accept(",")) kernel_.most_threads *= tokens_.Number();
    }
    if (tokens_.Accept(".minnctapersm")) tokens_.Number();
    tokens_.Expect("{");
  }

  struct Variable {
    Text name;
    int offset, bytes;
  };

  // Reads `[.align 8] .b8 name[[120]]`, and places it after the `used` bytes of its space.
  Variable ReadVariable(int& used) {
    const int alignment = tokens_.Accept(".align") ? tokens_.Number() : 0;
    const Text type = tokens_.Next();
    const int element = std::atoi(std::string(type.substr(2)).c_str()) / 8;
    if (element == 0) Tokens::Unknown("unknown type", type);
    if (tokens_.Accept(".ptr") && tokens_.Accept(".align")) tokens_.Number();  // Of its target.
    const int step = std::max(alignment, element);
    Variable variable{tokens_.Next(), (used + step - 1) / step * step, element};
    if (tokens_.Accept("[")) {
      variable.bytes *= tokens_.Number();
      tokens_.Expect("]");
    }
    used = variable.offset + variable.bytes;
    return variable;
  }

  void Statement() {
    if (tokens_.Accept(".reg")) {
      DeclareRegisters();
    } else if (tokens_.Accept(".shared")) {
      const Variable variable = ReadVariable(kernel_.shared_bytes);
      names_[std::string(variable.name)] = Constant(kSharedBase + variable.offset);
    } else if (tokens_.Accept(".pragma")) {
      // Advice to the assembler, which changes no result.
      while (!tokens_.Peek().empty() && tokens_.Peek() != ";") tokens_.Next();
    } else if (tokens_.Peek().substr(0, 1) == "$") {
      labels_[tokens_.Next()] = kernel_.instructions.size();
      return tokens_.Expect(":");
    } else {
      ReadInstruction();
    }
    tokens_.Expect(";");
  }

  // `%r<3>` declares %r0, %r1 and %r2.
  void DeclareRegisters() {
    tokens_.Next();
    const std::string name(tokens_.Next());
    if (!tokens_.Accept("<")) return void(names_[name] = kernel_.registers++);
    for (int64_t i = tokens_.Number(); i-- > 0;) {
      names_[name + std::to_string(i)] = kernel_.registers++;
    }
    tokens_.Expect(">");
  }

  void ReadInstruction() {
    Instruction instruction;
    const char* begin = tokens_.Peek().data();
    if (tokens_.Accept("@")) {
      instruction.guard_negated = tokens_.Accept("!");
      instruction.guard = Operand();
    }
    const Text opcode = tokens_.Next();
    if (opcode == "bra" || opcode == "bra.uni") {
      instruction.kind = Instruction::kBranch;
      branches_.emplace_back(kernel_.instructions.size(), tokens_.Next());
    } else if (opcode == "bar.sync") {
      instruction.kind = Instruction::kBarrier;
      tokens_.Expect("0");
    } else if (opcode == "ret") {
      instruction.kind = Instruction::kReturn;
    } else {
      const std::string pattern = ReadOperands(instruction);
      const std::string form = std::string(opcode) + " " + pattern;
      if (!table_.count(form)) Tokens::Unknown("unknown instruction", form);
      instruction.compute = table_.at(form);
      Describe(instruction, opcode, pattern);
    }
    instruction.text = Text(begin, tokens_.Peek().data() - begin);
    kernel_.instructions.push_back(instruction);
  }

  // Returns their pattern, as in a Table.
  std::string ReadOperands(Instruction& instruction) {
    std::string pattern;
    while (tokens_.Peek() != ";") {
      const Text token = tokens_.Peek();
      if (tokens_.Accept(",")) continue;
      if (tokens_.Accept("+")) {
        instruction.offset = tokens_.Number();
      } else if (token.size() == 1 && Text("{}[]|").find(token) != Text::npos) {
        pattern += tokens_.Next();
      } else {
        instruction.operands.push_back(Operand());
        if (!pattern.empty() && pattern.back() == '[') {
          instruction.address = instruction.operands.back();
        }
        pattern += 'r';
      }
    }
    return pattern;
  }

  int Operand() {
    const auto found = names_.find(tokens_.Peek());
    if (found == names_.end()) return Constant(tokens_.Number());
    tokens_.Next();
    return found->second;
  }

  int Constant(uint64_t value) {
    const auto [place, is_new] = kernel_.constants.emplace(value, kernel_.registers);
    kernel_.registers += is_new;
    return place->second;
  }

  Tokens tokens_;
  const Table& table_;
  Kernel kernel_;
  std::map<std::string, int, std::less<>> names_{{"%tid.x", kThreadIndex},
                                                 {"%ctaid.x", kBlockIndex},
                                                 {"%nctaid.x", kGridSize},
                                                 {"_", kernel_.registers++}};
  std::map<Text, int> labels_;
  std::vector<std::pair<int, Text>> branches_;
};

}  // namespace

std::map<Text, Text> SplitKernels(Text ptx) {
  constexpr Text kMark = ".entry ";
  std::map<Text, Text> kernels;
  for (size_t at = ptx.find(kMark); at != Text::npos;) {
    const size_t name = at + kMark.size(), body = ptx.find('(', name);
    at = ptx.find(kMark, body);
    kernels[ptx.substr(name, body - name)] = ptx.substr(body, at - body);
  }
  return kernels;
}

Kernel Parse(Text text, Author author) { return Parser(text, author).Run(); }

}  // namespace jaxext::ptx
