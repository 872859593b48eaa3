"""Names, letter by letter: a hand-made recurrent cell with hand-made updates, then a GRUCell."""

import random
import string

import torch
import torch.nn as nn
from torch.autograd import Variable

random.seed(2)
torch.manual_seed(2)

all_letters = string.ascii_lowercase
n_letters = len(all_letters)
ENDINGS = {"north": "sen", "south": "elli", "east": "ov"}
all_categories = list(ENDINGS)


def random_example():
    category = random.choice(all_categories)
    line = "".join(random.choices(all_letters, k=random.randint(2, 5))) + ENDINGS[category]
    line_tensor = torch.zeros(len(line), 1, n_letters)
    for li, letter in enumerate(line):
        line_tensor[li][0][all_letters.find(letter)] = 1
    return Variable(torch.LongTensor([all_categories.index(category)])), Variable(line_tensor)


class RNN(nn.Module):
    def __init__(self, input_size, hidden_size, output_size):
        super(RNN, self).__init__()  # noqa: UP008
        self.hidden_size = hidden_size
        self.i2h = nn.Linear(input_size + hidden_size, hidden_size)
        self.h2o = nn.Parameter(torch.Tensor(hidden_size, output_size))
        self.softmax = nn.LogSoftmax(dim=1)
        nn.init.normal_(self.h2o, std=0.1)

    def forward(self, input, hidden):
        hidden = torch.tanh(self.i2h(torch.cat((input, hidden), 1)))
        return self.softmax(hidden.mm(self.h2o)), hidden

    def initHidden(self):
        return torch.zeros(1, self.hidden_size)


class GatedRNN(nn.Module):
    def __init__(self, input_size, hidden_size, output_size):
        super().__init__()
        self.cell = nn.GRUCell(input_size, hidden_size)
        self.attention = nn.Linear(hidden_size, 1, bias=False)
        self.out = nn.Linear(hidden_size, output_size)
        self.register_buffer("h0", torch.zeros(1, hidden_size))

    def forward(self, line):
        hidden, states = self.h0, []
        for letter in line:
            hidden = self.cell(letter, hidden)
            states.append(hidden)
        states = torch.stack(states, dim=1)
        weights = self.attention(states).softmax(dim=1)
        return self.out(torch.bmm(weights.transpose(1, 2), states).squeeze(1))


rnn = RNN(n_letters, 16, len(all_categories))
criterion = nn.NLLLoss()
current_loss = 0
for step in range(1, 201):
    category_tensor, line_tensor = random_example()
    hidden = rnn.initHidden()
    rnn.zero_grad()
    for i in range(line_tensor.size()[0]):
        output, hidden = rnn(line_tensor[i], hidden)
    loss = criterion(output, category_tensor)
    loss.backward()
    for p in rnn.parameters():
        p.grad.data.clamp_(-1, 1)
        p.data.add_(p.grad.data, alpha=-0.05)
    current_loss += loss.item()
    if step % 50 == 0:
        top_n, top_i = output.data.topk(1)
        print(f"{step} {current_loss / 50:.5f} {all_categories[top_i[0].item()]} {top_n[0][0]:.5f}")
        current_loss = 0

gated = GatedRNN(n_letters, 16, len(all_categories))
optimizer = torch.optim.RMSprop(gated.parameters(), lr=0.005)
for step in range(1, 41):
    batch_loss = 0
    for _ in range(4):
        category_tensor, line_tensor = random_example()
        batch_loss += nn.functional.cross_entropy(gated(line_tensor), category_tensor)
    (batch_loss / 4).backward()
    optimizer.step()
    optimizer.zero_grad(set_to_none=False)
    if step % 10 == 0:
        print(f"{step} {batch_loss.item():.5f}")

correct = 0
with torch.no_grad():
    for _ in range(50):
        category_tensor, line_tensor = random_example()
        correct += int(gated(line_tensor).max(1)[1] == category_tensor)
print(f"accuracy {correct / 50:.5f}")
