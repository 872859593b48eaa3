"""Parts of speech: a bidirectional LSTM over padded and packed sentences, with masked accuracy."""

import random

import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence, pad_sequence
from torch.utils.data import DataLoader

random.seed(1)
torch.manual_seed(1)

LEXICON = {
    "DET": ["the", "a", "every"],
    "ADJ": ["old", "light", "quick", "fast"],
    "NOUN": ["dog", "book", "watch", "light", "duck", "man"],
    "VERB": ["book", "watch", "duck", "see", "man", "fast"],
}
PAD = 0
word_to_ix = {w: i for i, w in enumerate(["<pad>", *sorted(set().union(*LEXICON.values()))])}
tag_to_ix = {t: i for i, t in enumerate(["<pad>", *LEXICON])}


def make_sentence():
    def phrase():
        return ["DET"] + ["ADJ"] * random.randint(0, 2) + ["NOUN"]

    tags = [*phrase(), "VERB", *(phrase() if random.random() < 0.6 else [])]
    words = [word_to_ix[random.choice(LEXICON[tag])] for tag in tags]
    return torch.LongTensor(words), torch.LongTensor([tag_to_ix[tag] for tag in tags])


def pad_collate(batch):
    words, tags = zip(*batch, strict=True)
    return pad_sequence(words, batch_first=True), pad_sequence(tags, True, padding_value=PAD)


class Tagger(nn.Module):
    def __init__(self, vocab_size, embedding_dim, hidden_dim, tagset_size):
        super().__init__()
        self.hidden_dim = hidden_dim
        self.embedding = nn.Embedding(vocab_size, embedding_dim, padding_idx=PAD)
        self.lstm = nn.LSTM(embedding_dim, hidden_dim, 2, batch_first=True, bidirectional=True)
        self.norm = nn.LayerNorm(hidden_dim * 2)
        self.hidden2tag = nn.Linear(hidden_dim * 2, tagset_size)
        for name, param in self.lstm.named_parameters():
            if "weight_ih" in name:
                nn.init.xavier_uniform_(param.data)
            elif "weight_hh" in name:
                nn.init.orthogonal_(param.data)
            else:
                nn.init.zeros_(param)
                param.data[hidden_dim : 2 * hidden_dim].fill_(1.0)

    def init_hidden(self, batch_size):
        weight = next(self.parameters())
        shape = (self.lstm.num_layers * 2, batch_size, self.hidden_dim)
        return weight.new_zeros(shape), weight.new_zeros(shape)

    def forward(self, words):
        lengths, order = words.ne(PAD).sum(dim=1).sort(0, descending=True)
        packed = pack_padded_sequence(self.embedding(words[order]), lengths.cpu(), batch_first=True)
        self.lstm.flatten_parameters()
        output, _ = self.lstm(packed, self.init_hidden(words.size(0)))
        output, _ = pad_packed_sequence(output, batch_first=True, total_length=words.shape[1])
        output = output.index_select(0, order.argsort())
        return F.log_softmax(self.hidden2tag(self.norm(output)), dim=2)


train_data = [make_sentence() for _ in range(160)]
test_words, test_tags = pad_collate([make_sentence() for _ in range(50)])
loader = DataLoader(train_data, batch_size=16, shuffle=True, collate_fn=pad_collate)
model = Tagger(len(word_to_ix), 12, 10, len(tag_to_ix))
loss_function = nn.NLLLoss(ignore_index=PAD)
optimizer = torch.optim.Adam(filter(lambda p: p.requires_grad, model.parameters()), lr=0.01)

for epoch in range(5):
    total_loss = 0
    for words, tags in loader:
        model.zero_grad()
        scores = model(words)
        loss = loss_function(scores.contiguous().view(-1, scores.shape[-1]), tags.view(-1))
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), max_norm=1.0)
        optimizer.step()
        total_loss += loss.item()
    print(f"epoch {epoch} loss {total_loss / len(loader):.5f}")

model.eval()
with torch.no_grad():
    scores = model(test_words)
    print(f"perplexity {torch.exp(loss_function(scores.permute(0, 2, 1), test_tags)).item():.5f}")
    mask = test_tags != PAD
    correct = scores.argmax(-1)[mask].eq(test_tags[mask])
    print(f"accuracy {(correct.sum() / torch.FloatTensor([mask.sum()])).item():.5f}")
